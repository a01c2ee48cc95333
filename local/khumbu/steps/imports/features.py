"""Stage 4 with --fbank-dir: the features stay where they are, and our cuts point to them."""

from pathlib import Path

import msgspec

from khumbu.corpora.cut_manifests import cut_records, locate, manifests_of_set
from khumbu.digests import file_state
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.manifests import Features
from khumbu.steps.imports.table import table_of, table_task
from khumbu.steps.index import Row, index_output
from khumbu.steps.shards import ShardedSet, Shards, cuts_of
from khumbu.storage import jsonl


class ImportedFeatures:
    def __init__(self, stage: Stage, folder: Path) -> None:
        self._stage, self._folder = stage, folder

    def _table(self, name: str) -> Task:
        manifests = manifests_of_set(self._folder, self._stage.work.prefix, name)
        return table_task(self._stage, self._stage.key(name), name, "features", manifests, [])

    def listing(self) -> Step:
        return Step(list(map(self._table, self._stage.sets)), on_driver=True)

    def shards(self, cuts: ShardedSet) -> Shards:
        table = self._table(cuts.name)
        inputs = {"imported_features": self._stage.stamps.of(table).digest}
        return Shards(self._stage, cuts, find_features, {}, inputs=inputs, params={"table": table.params["table"]})

    def musan(self, manifest: Path) -> Step:
        """Theirs, unless we make our own."""
        source, stage = self._folder / manifest.name, self._stage
        if stage.settings.musan or stage.settings.musan_dir or not source.is_file():
            return Step([])
        inputs, params = {"imported_files": file_state(source)}, {"source": str(source), "manifest": manifest}
        task = stage.task("musan/manifest", "musan_cuts", copy_manifest, inputs=inputs, params=params)
        return Step([task], on_driver=True)

    def note_unused(self, joins: list[Task]) -> None:
        stamps = self._stage.stamps
        hint = "" if self._stage.settings.perturb_speed else "; speed copies are taken with --perturb-speed"
        for join in joins:
            if (unused := stamps.of(self._table(join.label)).facts["cuts"] - stamps.of(join).given.utterances) > 0:
                self._stage.note(f"{unused:,} cuts of {join.label} in --fbank-dir match none of ours{hint}")


def find_features(job: Job) -> None:
    with table_of(job) as table, jsonl.Writer(index_output(job)) as rows:
        for cut in cuts_of(job):
            if found := table.find(cut):
                rows.write(Row(cut.id, found[0], features=msgspec.json.decode(found[1], type=Features)))
            else:
                hint = "; if it has no speed copies, give --perturb-speed false" if cut.speed != 1 else ""
                rows.write(Row(cut.id, fault=f"no cut of this audio is in --fbank-dir{hint}"))
            job.advance(cut.duration)


def copy_manifest(job: Job) -> None:
    """With absolute paths, so that it loads from any directory."""
    manifest = job.path("source")
    with jsonl.Writer(job.output(job.path("manifest"))) as writer:
        for _, record in cut_records(manifest):
            if features := record.get("features"):
                features["storage_path"] = locate(features["storage_path"], manifest)
                record["features"] = {"recording_id": record["recording"]["id"], "channels": 0} | features
            record["recording"].setdefault("channel_ids", [0])  # older lhotse leaves them out
            for source in record["recording"]["sources"]:
                source["source"] = locate(source["source"], manifest) if source["type"] == "file" else source["source"]
            writer.write(record)
