"""How often each entry of each codebook is chosen. Shards keep their counts, and a set's stamp their sum."""

from pathlib import Path

import numpy as np

from khumbu.arrays import Array


class Usage:
    def __init__(self) -> None:
        self.counts: Array = np.zeros((0, 0), np.int64)  # [codebooks, entries]

    def count(self, codes: Array) -> None:
        books, size = codes.shape[1], int(codes.max(initial=0)) + 1
        self.add(np.bincount((codes + size * np.arange(books)).ravel(), minlength=books * size).reshape(books, size))

    def add(self, counts: Array) -> None:
        if any(lacking := np.maximum(0, np.subtract(counts.shape, self.counts.shape))):
            self.counts = np.pad(self.counts, [(0, more) for more in lacking])
        self.counts[: counts.shape[0], : counts.shape[1]] += counts

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.save(file, self.counts)


def summed(paths: list[Path]) -> list[list[int]]:
    usage = Usage()
    for path in paths:
        usage.add(np.load(path))
    counts: list[list[int]] = usage.counts.tolist()
    return counts
