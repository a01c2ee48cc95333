"""Shuffling any number of lines in bounded memory."""

import itertools
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from khumbu.digests import rank
from khumbu.storage import jsonl

if TYPE_CHECKING:
    from khumbu.arrays import Array

KeyedLines = tuple[list[str], list[bytes]]

_HELD_BYTES = 24 << 20  # more would leave the cache, and be slower
_LINES_A_BUCKET = 25_000
_LEAST_LINES_A_PART = 32  # of a bucket at a spill; with many buckets, more than _HELD_BYTES is held
_LINES_A_BLOCK = 500
# Quicker than joining lines and splitting them again.
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(list[bytes]).decode


def shuffled(batches: Iterable[KeyedLines], expected: int, seed: int, spill_dir: Path) -> Iterator[list[bytes]]:
    """The lines, in blocks, in the order of their keys' seeded ranks.

    The order of two lines thus never depends on the others, and every stage gives the same one.
    `expected` is about how many lines there are.
    """
    import numpy as np

    count = expected // _LINES_A_BUCKET + 1
    borders = np.array([(bucket << 64) // count for bucket in range(1, count)], np.uint64)
    spills = []  # for each, the file offsets of its buckets' parts
    lines: list[bytes] = []
    ranks, held = [np.zeros(0, np.uint64)], 0

    def by_bucket() -> Iterator[tuple["Array", list[bytes]]]:
        joined = np.concatenate(ranks)
        order = joined.argsort(kind="stable")
        for part in np.split(order, joined[order].searchsorted(borders)):
            yield joined[part], [lines[place] for place in part.tolist()]

    with tempfile.TemporaryFile(dir=spill_dir) as spill:  # has no name, so not even a kill leaves it behind
        for keys, more in batches:
            ranks.append(_ranks(keys, seed))
            lines += more
            held += sum(map(len, more))
            if held > _HELD_BYTES and len(lines) >= _LEAST_LINES_A_PART * count:
                offsets = [spill.tell()]
                for part_ranks, part in by_bucket():
                    for data in (part_ranks.tobytes(), jsonl.compress(_encode(part))):
                        offsets.append(offsets[-1] + spill.write(data))
                spills.append(np.array(offsets))
                ranks, lines, held = [np.zeros(0, np.uint64)], [], 0
        for bucket, (last_ranks, last_lines) in enumerate(by_bucket()):
            found_ranks, found = [], []
            for first, middle, end in (offsets[2 * bucket : 2 * bucket + 3].tolist() for offsets in spills):
                spill.seek(first)
                found_ranks.append(np.frombuffer(spill.read(middle - first), np.uint64))
                found += _decode(jsonl.decompress(spill.read(end - middle), spill_dir))
            found += last_lines
            order = iter(np.concatenate([*found_ranks, last_ranks]).argsort(kind="stable").tolist())
            while block := [found[place] for place in itertools.islice(order, _LINES_A_BLOCK)]:
                yield block


def _ranks(keys: list[str], seed: int) -> "Array":
    """Two quick checksums of each key, stirred with the seed as in SplitMix64. A hash would take five times as long."""
    import numpy as np

    encoded = [key.encode(errors="surrogateescape") for key in keys]
    high, low = (np.fromiter(map(checksum, encoded), np.uint64, len(keys)) for checksum in (zlib.adler32, zlib.crc32))
    ranks = (high << np.uint64(32) | low) + np.uint64(rank("shuffle", seed))
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        ranks = (ranks ^ ranks >> np.uint64(shift)) * np.uint64(multiplier)
    return ranks
