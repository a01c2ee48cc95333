"""Stage 1's first step: read a corpus's transcripts once, into shards that workers can take."""

import itertools

import msgspec

from khumbu.corpora.listed import Listed, with_status
from khumbu.digests import Digest, digest
from khumbu.engine.accounts import table_cell
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.engine.stamps import Stamp
from khumbu.files import NOT_USED
from khumbu.storage import jsonl, packs

APART_FROM_TEXTS = "apart_from_texts"  # a fact of a listing, and of a division
BYTES_A_SHARD = 2 << 30
_FILES_A_SHARD = 2000
_SEGMENTS_A_SHARD = 50_000


class ListedShard(msgspec.Struct, array_like=True):
    """Some of a set's files, as a stamp lists them."""

    name: str
    extent: packs.Extent
    audio: str  # a digest of their names and states

    @staticmethod
    def all_in(stamp: Stamp) -> list["ListedShard"]:
        return msgspec.convert(stamp.facts["shards"], list[ListedShard])


class SidesShard(msgspec.Struct, array_like=True):
    """A shard's training recordings, or its held-out ones, as the division's stamp lists them."""

    name: str
    extent: packs.Extent
    audio: str  # a digest of all that the search depends on
    seconds: float


class Part(msgspec.Struct, omit_defaults=True):
    """What stage 1 lists and checks as one: a set, or the pool."""

    name: str
    listing: str
    shards: list[tuple[packs.Extent, str]]  # each one's place in the listing, and the file of its results
    digest: str
    outcomes: list[str] | None = None  # of long recordings: the files with their segments
    voices: str | None = None  # the file that says who is heard in each usable segment
    apart_from_texts: str = ""  # a digest of all that decides its utterances' sets, but for what their texts say


def sketches_of(results: str) -> str:
    """The file that holds the sketches of a shard's recordings."""
    return results.removesuffix(".jsonl.gz") + ".sketches"


def list_part(job: Job) -> None:
    corpus = job.task.params["corpus"]
    folder = str(corpus.folder)
    listed = (with_status(entry, folder) for entry in corpus.kept_entries(job.param("set", str)))
    shards, spans = [], Digest()
    with job.output(job.path("listing")).open("wb") as pack:
        for name, items in into_shards(listed, lambda item: item.id, _share_of_a_shard, 1.0):
            audio = digest([(item.state, corpus.may_hold_copies and item.spans) for item in items])
            shards.append(ListedShard(name, packs.append(pack, jsonl.encode_all(items)), audio))
            if corpus.may_hold_copies:
                segments = (each for item in items for each in item.segments)
                spans.add([audio, [len(item.segments) for item in items]])
                spans.add([(s.id, s.start, s.end, s.speaker, not s.text, s.fault, s.dropped) for s in segments])
    job.facts |= {"shards": shards} | ({APART_FROM_TEXTS: spans.hex()} if corpus.may_hold_copies else {})


def list_unused(job: Job) -> None:
    unused = job.task.params["corpus"].not_used()
    if first := next(unused, None):
        with job.output(NOT_USED(job.work)).open("w", encoding="utf-8") as table:
            rows = itertools.chain([("source", "why", "text"), first], unused)
            table.writelines("\t".join(map(table_cell, cells)) + "\n" for cells in rows)


def _share_of_a_shard(item: Listed) -> float:
    size = item.member.size if item.member else item.size or 0
    return max(1 / _FILES_A_SHARD, size / BYTES_A_SHARD, len(item.segments) / _SEGMENTS_A_SHARD)
