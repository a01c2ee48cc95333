"""Stage 1's first step: read a set's transcripts once, into shards that workers can take."""

import os

import msgspec

from khumbu.corpora.corpus import Entry
from khumbu.corpora.manifests_stage import ListedShard
from khumbu.corpora.registry import corpus_in
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.storage import jsonl, packs

_FILES_A_SHARD = 2000
_BYTES_A_SHARD = 2 << 30


class Listed(msgspec.Struct, array_like=True, gc=False):
    entry: Entry
    size: int | None  # None if the file is missing
    modified: int


def list_set(job: Job) -> None:
    corpus = corpus_in(job)
    folder = str(corpus.folder)
    listed = (_with_status(entry, folder) for entry in corpus.entries(job.param("set", str)))
    shards = []
    with job.output(job.path("listing")).open("wb") as pack:
        for name, items in into_shards(listed, lambda item: item.entry.id, _share_of_a_shard, 1.0):
            audio = digest([(item.entry.id, item.entry.path, item.size, item.modified) for item in items])
            shards.append(ListedShard(name, packs.append(pack, list(map(jsonl.encode, items))), audio))
    job.facts["shards"] = shards


def _with_status(entry: Entry, folder: str) -> Listed:
    if entry.path is not None:
        try:
            status = os.stat(os.path.join(folder, entry.path))
            return Listed(entry, status.st_size, status.st_mtime_ns)
        except (FileNotFoundError, NotADirectoryError):
            pass
    return Listed(entry, None, 0)


def _share_of_a_shard(item: Listed) -> float:
    return max(1 / _FILES_A_SHARD, (item.size or 0) / _BYTES_A_SHARD)
