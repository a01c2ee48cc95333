"""A bounded, seeded sample of a stream of frames."""

from collections.abc import Iterable

import numpy as np

from khumbu.arrays import Array
from khumbu.cuts.sample import Sample
from khumbu.engine.job import Job
from khumbu.features.extraction import Extractor, extract
from khumbu.features.index import Row
from khumbu.manifests import Cut


class FrameReservoir:
    """Every frame that was added is equally likely to be among the `capacity` that are kept."""

    def __init__(self, capacity: int, seed: int) -> None:
        self._capacity, self._chance = capacity, np.random.default_rng(seed)
        self._kept: Array = np.zeros((0, 0), np.float32)
        self._seen = 0

    def add(self, frames: Array) -> None:
        if not self._seen:
            self._kept = np.empty((self._capacity, frames.shape[1]), frames.dtype)  # untouched pages cost nothing
        positions = self._seen + np.arange(len(frames))
        slots = np.where(positions < self._capacity, positions, self._chance.integers(0, positions + 1))
        self._kept[slots[slots < self._capacity]] = frames[slots < self._capacity]
        self._seen += len(frames)

    def frames(self) -> Array:
        """In random order, so that any first part is a sample too."""
        self._chance.shuffle(kept := self._kept[: self._seen])
        return kept


def sampled_frames(job: Job, extractor: Extractor, capacity: int) -> Array:
    """From the cuts of the task's sample."""
    reservoir = FrameReservoir(capacity, job.settings["seed"])

    def collect(cut: Cut, pieces: Iterable[Array]) -> Row:
        for frames in pieces:
            reservoir.add(frames)
        return Row(cut.id)

    for _ in extract(job.param("sample", Sample).cuts(job.work.root), extractor, collect, lambda seconds: None):
        pass  # a faulty cut is rejected by its own shard
    return reservoir.frames()
