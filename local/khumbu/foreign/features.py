"""Stage 4 with --fbank-dir: the features stay where they are, and our cuts point to them."""

import msgspec

from khumbu.cuts.shards import cuts_of
from khumbu.engine.job import Job
from khumbu.features.index import Row
from khumbu.features.plan import ShardFiles
from khumbu.foreign.manifests import cut_records, locate
from khumbu.foreign.table import table_of
from khumbu.manifests import Features
from khumbu.storage import jsonl


def find_features(job: Job) -> None:
    with table_of(job) as table, jsonl.Writer(job.output(job.work.root / job.param("files", ShardFiles).index)) as rows:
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
