"""Stage 1's first step: read a corpus's transcripts once, into shards that workers can take."""

import os

import msgspec

from khumbu.corpora.corpus import Entry, ListedShard, Segment
from khumbu.corpora.files import file_status
from khumbu.corpora.registry import corpus_in
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.storage import jsonl, packs

BYTES_A_SHARD = 2 << 30
_FILES_A_SHARD = 2000
_SEGMENTS_A_SHARD = 50_000

Span = tuple[float, float | None]


class ListedAudio(msgspec.Struct, omit_defaults=True, gc=False):
    """Where a recording's samples come from, and what the file system says of that."""

    id: str
    path: str | None
    size: int | None = None  # None if the file is missing
    modified: int = 0
    channel: int | None = None
    command: str | None = None
    inode: int = 0
    changed: int = 0

    @property
    def state(self) -> str:
        """While it stays the same, so do the samples."""
        return digest([getattr(self, name) for name in ListedAudio.__struct_fields__])

    def files(self, folder: str) -> list[str]:
        return Entry(self.id, self.path, [], command=self.command).files(folder)


class Listed(ListedAudio, omit_defaults=True, gc=False):
    segments: list[Segment] = []
    declared_seconds: float | None = None

    @property
    def spans(self) -> list[Span]:
        """Of its segments; none if each is the whole recording."""
        spans = [(segment.start, segment.end) for segment in self.segments]
        return spans if any(start or end is not None for start, end in spans) else []


def list_part(job: Job) -> None:
    corpus = corpus_in(job)
    folder = str(corpus.folder)
    listed = (_with_status(entry, folder) for entry in corpus.entries(job.param("set", str)))
    shards = []
    with job.output(job.path("listing")).open("wb") as pack:
        for name, items in into_shards(listed, lambda item: item.id, _share_of_a_shard, 1.0):
            audio = digest([(item.state, corpus.may_hold_copies and item.spans) for item in items])
            shards.append(ListedShard(name, packs.append(pack, jsonl.encode_all(items)), audio))
    job.facts |= {"shards": shards, "notices": corpus.reading_notices()}


def _with_status(entry: Entry, folder: str) -> Listed:
    item = Listed(entry.id, entry.path, channel=entry.channel, command=entry.command)
    item.segments, item.declared_seconds = entry.segments, entry.declared_seconds
    for path in entry.files(folder):
        if status := file_status(os.path.join(folder, path)):
            item.size, item.inode = (item.size or 0) + status.st_size, item.inode ^ status.st_ino
            item.modified, item.changed = max(item.modified, status.st_mtime_ns), max(item.changed, status.st_ctime_ns)
    return item


def _share_of_a_shard(item: Listed) -> float:
    return max(1 / _FILES_A_SHARD, (item.size or 0) / BYTES_A_SHARD, len(item.segments) / _SEGMENTS_A_SHARD)
