"""Shuffling any number of lines in bounded memory."""

import itertools
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import msgspec
from isal import isal_zlib

from khumbu.digests import rank
from khumbu.storage import jsonl
from khumbu.storage.background import Background

if TYPE_CHECKING:
    from khumbu.arrays import Array

KeyedLines = tuple[list[str], list[bytes]]

_HELD_BYTES = 24 << 20  # more would leave the cache, and be slower
_LINES_A_BUCKET = 25_000
_LEAST_LINES_A_PART = 32  # of a bucket in a round; with many buckets, more than _HELD_BYTES is held
_LINES_A_BLOCK = 500
# Quicker than joining lines and splitting them again.
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(list[bytes]).decode


def shuffled(batches: Iterable[KeyedLines], expected: int, seed: int, spill_dir: Path) -> Iterator[list[bytes] | None]:
    """The lines, in blocks, in the order of their keys' seeded ranks.

    The order of two lines thus never depends on the others, and every stage gives the same one.
    `expected` is about how many lines there are.
    """
    count = num_buckets(expected)
    with tempfile.TemporaryFile(dir=spill_dir) as file:  # has no name, so not even a kill leaves it behind
        yield from merged([(file, spill(batches, count, seed, file))], range(count), spill_dir)


def num_buckets(expected: int) -> int:
    """Each holds a range of ranks, and is sorted in memory."""
    return expected // _LINES_A_BUCKET + 1


def spill(batches: Iterable[KeyedLines], count: int, seed: int, file: IO[bytes]) -> "Array":
    """Writes the lines in rounds, each divided among `count` buckets. Gives a row of file offsets for each round."""
    import numpy as np

    borders = np.array([(bucket << 64) // count for bucket in range(1, count)], np.uint64)
    rounds, ranks, lines, held = list["Array"](), list["Array"](), list[bytes](), 0

    def write_round(ranks: list["Array"], lines: list[bytes]) -> None:
        joined, offsets = np.concatenate(ranks), [file.tell()]
        # A bucket's lines stay in their order of arrival, in which neighbours are alike and compress well.
        buckets = borders.searchsorted(joined, "right").astype(np.min_scalar_type(count))
        for part in np.split(buckets.argsort(kind="stable"), np.bincount(buckets, minlength=count).cumsum()[:-1]):
            for data in (joined[part].tobytes(), jsonl.compress(_encode([lines[place] for place in part.tolist()]))):
                offsets.append(offsets[-1] + file.write(data))
        rounds.append(np.array(offsets))

    with closing(Background(1)) as background:
        for keys, more in batches:
            ranks.append(_ranks(keys, seed))
            lines += more
            held += sum(map(len, more))
            if held > _HELD_BYTES and len(lines) >= _LEAST_LINES_A_PART * count:
                background.run(partial(write_round, ranks, lines))
                ranks, lines, held = [], [], 0
        if lines:
            background.run(partial(write_round, ranks, lines))
    return np.array(rounds, np.int64).reshape(-1, 2 * count + 1)


def merged(spills: Sequence[tuple[IO[bytes], "Array"]], buckets: range, source: object) -> Iterator[list[bytes] | None]:
    """The lines of these buckets, in order, from files that `spill` wrote and the offsets that it gave.

    If there are several buckets in all, None follows each, so a file is the same however they are shared out.
    """
    import numpy as np

    for bucket in buckets:
        ranks, lines = [np.zeros(0, np.uint64)], []
        for file, offsets in spills:
            for first, middle, end in offsets[:, 2 * bucket : 2 * bucket + 3].tolist():
                file.seek(first)
                ranks.append(np.frombuffer(file.read(middle - first), np.uint64))
                lines += _decode(jsonl.decompress(file.read(end - middle), source))
        order = iter(np.concatenate(ranks).argsort(kind="stable").tolist())
        while block := [lines[place] for place in itertools.islice(order, _LINES_A_BLOCK)]:
            yield block
        if spills[0][1].shape[1] > 3:
            yield None


def _ranks(keys: list[str], seed: int) -> "Array":
    """Two quick checksums of each key, stirred with the seed as in SplitMix64. A hash would take five times as long."""
    import numpy as np

    encoded = list(map(str.encode, keys))
    checksums = zlib.adler32, isal_zlib.crc32  # each the faster of its kind
    high, low = (np.fromiter(map(checksum, encoded), np.uint64, len(keys)) for checksum in checksums)
    ranks = (high << np.uint64(32) | low) + np.uint64(rank("shuffle", seed))
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        ranks = (ranks ^ ranks >> np.uint64(shift)) * np.uint64(multiplier)
    return ranks
