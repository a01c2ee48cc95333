"""A bounded, seeded sample of a stream of frames."""

import numpy as np

from khumbu.arrays import Array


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
