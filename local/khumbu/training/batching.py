"""An epoch's batches, as lists of places in the data. lhotse's sampler draws their borders."""

import warnings
from collections.abc import Iterator

import numpy as np
from lhotse.cut import PaddingCut
from lhotse.dataset import DynamicCutSampler

from khumbu.arrays import Array


class Batcher:
    def __init__(self, seconds: Array, batch_size: int | None, max_duration: float | None) -> None:
        self._seconds, self._limits = seconds, {"max_cuts": batch_size, "max_duration": max_duration}
        self._by_length = np.argsort(seconds, kind="stable")

    def shortest_first(self) -> list[Array]:
        return list(self._cut(self._by_length))

    def shuffled(self, method: str, rng: np.random.Generator) -> list[Array]:
        if method == "instance_shuffle":
            return list(self._cut(rng.permutation(len(self._seconds))))
        # Skipping a few moves every border. Those few come last.
        skipped = rng.integers(len(next(self._cut(self._by_length))))
        batches = list(self._cut(self._by_length[skipped:]))
        return [*(batches[place] for place in rng.permutation(len(batches))), *self._cut(self._by_length[:skipped])]

    def _cut(self, order: Array) -> Iterator[Array]:
        """The sampler sees lengths alone, so no manifest is parsed to plan an epoch."""
        stand_ins = (PaddingCut(str(place), float(self._seconds[place]), 0, 0.0) for place in order)
        sampler, first = iter(DynamicCutSampler(stand_ins, world_size=1, rank=0, **self._limits)), 0
        while first < len(order):
            with warnings.catch_warnings(action="ignore"):  # of an utterance that is longer than a batch
                size = len(next(sampler))
            yield order[first : first + size]
            first += size
