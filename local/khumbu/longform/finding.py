"""Where in a long text some speech may be, by the short runs of letters that they share."""

import math

import numpy as np

from khumbu.arrays import Array

MOST_LETTERS = 4000  # that some speech is held against
_SEED_BITS, _PLACE_BITS = 44, np.uint64(28)
_LEAST_SEEDS, _MARGIN = 6, 150

Span = tuple[int, int]


class TextIndex:
    def __init__(self, letters: Array) -> None:
        shares = np.unique(letters, return_counts=True)[1] / max(1, len(letters))
        self.bits = max(4.0, float(-(shares * np.log2(shares)).sum()))  # that a letter tells; more in Chinese
        self._length, self._seed = len(letters), math.ceil(_SEED_BITS / self.bits)
        self._keys = np.sort((hashes := self._hashes(letters)) | np.arange(len(hashes), dtype=np.uint64))

    def _hashes(self, letters: Array) -> Array:
        count = max(0, len(letters) - self._seed + 1)
        hashes = np.zeros(count, np.uint64)
        for step in range(self._seed):
            hashes = (hashes + letters[step : step + count]) * np.uint64(0x9E3779B97F4A7C15)
        return hashes >> _PLACE_BITS << _PLACE_BITS

    def spans(self, heard: Array, expected: int) -> list[Span]:
        """In order. Of a passage that the text has twice, it takes the one that follows `expected`."""
        if self._length <= MOST_LETTERS:
            return [(0, self._length)]
        first, hashes = max(0, expected - _MARGIN), self._hashes(heard)
        after = np.searchsorted(self._keys, hashes | np.uint64(first))
        later, earlier = self._keys[after.clip(max=len(self._keys) - 1)] ^ hashes, self._keys[after - 1] ^ hashes
        places = np.where(later >> _PLACE_BITS, earlier, later)
        places = np.unique(places[places >> _PLACE_BITS == 0]).astype(int)
        groups = sorted(np.split(places, np.flatnonzero(np.diff(places) > _MARGIN) + 1), key=len, reverse=True)
        found, left = [(first, expected + len(heard) + _MARGIN)], MOST_LETTERS
        for group in groups:
            if len(group) < _LEAST_SEEDS or left <= 0:
                break
            found.append((max(0, group[0] - _MARGIN), min(group[-1], group[0] + MOST_LETTERS) + _MARGIN))
            left -= found[-1][1] - found[-1][0]
        return _merged(found, self._length)


def _merged(spans: list[Span], length: int) -> list[Span]:
    merged: list[Span] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1]:
            low, high = merged[-1][0], max(merged.pop()[1], high)
        merged.append((low, min(high, length)))
    return merged
