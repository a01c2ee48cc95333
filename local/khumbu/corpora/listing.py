"""Stage 1's first step: read a set's transcripts once, into shards that workers can take."""

import os
import stat

import msgspec

from khumbu.corpora.corpus import Entry, ListedShard, Segment
from khumbu.corpora.registry import corpus_in
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.paths import WorkDir
from khumbu.storage import jsonl, packs

BYTES_A_SHARD = 2 << 30
_FILES_A_SHARD = 2000
_SEGMENTS_A_SHARD = 50_000

# path -> its size and time now, and the time by which the stamps know it
FormerTimes = dict[str, tuple[int, int, int]]


class ListedAudio(msgspec.Struct, omit_defaults=True, gc=False):
    """All that decides a recording's samples."""

    id: str
    path: str | None
    size: int | None = None  # None if the file is missing
    modified: int = 0
    channel: int | None = None
    command: str | None = None


class Listed(ListedAudio, omit_defaults=True, gc=False):
    segments: list[Segment] = []
    declared_seconds: float | None = None


def read_former_times(work: WorkDir, set_name: str) -> FormerTimes:
    path = work.former_times(set_name)
    return dict(jsonl.read(path, tuple[str, tuple[int, int, int]])) if path.exists() else {}


def list_set(job: Job) -> None:
    corpus, set_name = corpus_in(job), job.param("set", str)
    folder, former = str(corpus.folder), read_former_times(job.work, set_name)
    listed = (_with_status(entry, folder, former) for entry in corpus.entries(set_name))
    shards = []
    with job.output(job.path("listing")).open("wb") as pack:
        for name, items in into_shards(listed, lambda item: item.id, _share_of_a_shard, 1.0):
            audio = digest(
                [(item.id, item.path, item.size, item.modified, item.channel, item.command) for item in items]
            )
            shards.append(ListedShard(name, packs.append(pack, jsonl.encode_all(items)), audio))
    job.facts |= {"shards": shards, "notices": corpus.reading_notices()}


def _with_status(entry: Entry, folder: str, former: FormerTimes) -> Listed:
    item = Listed(entry.id, entry.path, None, 0, entry.channel, entry.command, entry.segments, entry.declared_seconds)
    for path in entry.files(folder):
        if status := known_status(folder, path, former):
            item.size, item.modified = (item.size or 0) + status[0], max(item.modified, status[1])
    return item


def known_status(folder: str, path: str, former: FormerTimes) -> tuple[int, int] | None:
    """A file's size and time as the stamps know them, which a relocated copy keeps."""
    status = file_status(os.path.join(folder, path))
    size, now, before = former.get(path, (0, 0, 0))
    return (size, before) if path in former and (size, now) == status else status


def file_status(path: str) -> tuple[int, int] | None:
    """A plain file's size and time."""
    try:
        status = os.stat(path)
    except PermissionError:
        raise
    except (OSError, ValueError):  # missing, or a name that no file can have
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def _share_of_a_shard(item: Listed) -> float:
    return max(1 / _FILES_A_SHARD, (item.size or 0) / BYTES_A_SHARD, len(item.segments) / _SEGMENTS_A_SHARD)
