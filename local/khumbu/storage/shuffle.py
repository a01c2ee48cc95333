"""Shuffling any number of lines in bounded memory."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from khumbu.digests import rank
from khumbu.storage import jsonl, packs

_HELD_BYTES = 96 << 20
_LINES_A_BUCKET = 50_000
_RANK_DIGITS = 16


def shuffled(keyed_lines: Iterable[tuple[str, bytes]], expected: int, seed: int, spill_dir: Path) -> Iterator[bytes]:
    """The lines in the order of their keys' seeded ranks.

    The order of two lines thus never depends on the others, and every stage gives the same one.
    `expected` is about how many lines there are.
    """
    count = expected // _LINES_A_BUCKET + 1
    buckets: list[list[bytes]] = [[] for _ in range(count)]
    spilled: list[list[packs.Extent]] = [[] for _ in range(count)]
    held = 0
    with tempfile.TemporaryFile(dir=spill_dir) as spill:  # has no name, so not even a kill leaves it behind
        for key, line in keyed_lines:
            place = rank(key, seed)
            buckets[place * count >> 64].append(b"%016x%b" % (place, line))
            held += len(line)
            if held > _HELD_BYTES:
                for bucket, extents in zip(buckets, spilled, strict=True):
                    extents.append(packs.append(spill, bucket))
                    bucket.clear()
                held = 0
        for bucket, extents in zip(buckets, spilled, strict=True):
            for offset, length in extents:
                spill.seek(offset)
                bucket += jsonl.decompress(spill.read(length), spill_dir)
            bucket.sort()
            for line in bucket:
                yield line[_RANK_DIGITS:]
            bucket.clear()
