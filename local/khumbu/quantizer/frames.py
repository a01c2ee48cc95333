"""The frames that a quantizer is fitted to: a bounded, seeded sample of a stream, less its outliers."""

from collections.abc import Iterable

import numpy as np

from khumbu.arrays import Array
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.table.columns import Row
from khumbu.table.extractor import Extractor
from khumbu.table.runner import extract
from khumbu.table.sample import Sample

_USUAL_SHARE, _OUTLYING_ENERGY = 0.95, 10


class FrameReservoir:
    """Every frame that was added is equally likely to be among the `capacity` that are kept."""

    def __init__(self, capacity: int, seed: int) -> None:
        self._capacity, self._rng = capacity, np.random.default_rng(seed)
        self._kept: Array = np.zeros((0, 0), np.float32)
        self._seen = 0

    def add(self, frames: Array) -> None:
        if not self._seen:
            self._kept = np.empty((self._capacity, frames.shape[1]), frames.dtype)  # untouched pages cost nothing
        positions = self._seen + np.arange(len(frames))
        slots = np.where(positions < self._capacity, positions, self._rng.integers(0, positions + 1))
        self._kept[slots[slots < self._capacity]] = frames[slots < self._capacity]
        self._seen += len(frames)

    def frames(self) -> Array:
        """In random order, so that any first part is a sample too."""
        self._rng.shuffle(kept := self._kept[: self._seen])
        return kept


def outlying(frames: Array, sample: Array) -> Array:
    """Which frames have many times the energy of the sample's usual ones.

    A pre-norm transformer parks attention on a few such frames. They would take the largest centres, and with them
    much of a student's loss.
    """
    found: Array = _energies(frames) > _OUTLYING_ENERGY * np.quantile(_energies(sample), _USUAL_SHARE)
    return found


def without_outliers(training: Array, held_out: Array) -> tuple[Array, Array]:
    are_outlying = outlying(training, training)
    return training[~are_outlying] if are_outlying.any() else training, held_out[~outlying(held_out, training)]


def _energies(frames: Array) -> Array:
    energies: Array = np.einsum("fd,fd->f", frames, frames, dtype=np.float32)
    return energies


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
