"""The tasks of stage 4 with --fbank-dir."""

import msgspec

from khumbu.corpora.cut_manifests import cut_records, locate
from khumbu.engine.job import Job
from khumbu.errors import Rejected
from khumbu.features.lookup import table_of
from khumbu.manifests import Cut, Features
from khumbu.storage import jsonl
from khumbu.table.columns import Row
from khumbu.table.extractor import CutFunction
from khumbu.table.runner import write_rows


def find_features(job: Job) -> None:
    def row_of(cut: Cut) -> Row:
        if found := table.find(cut):
            return Row(cut.id, found[0], features=msgspec.json.decode(found[1], type=Features))
        hint = "; if it has no speed copies, give --perturb-speed false" if cut.speed != 1 else ""
        raise Rejected(f"no cut of this audio is in --fbank-dir{hint}")

    with table_of(job) as table:
        write_rows(job, CutFunction(row_of))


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
