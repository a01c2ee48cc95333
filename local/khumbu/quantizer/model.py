"""A quantizer: its codebooks, with the search that suits the device."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.quantizer.codebooks import Codebooks


class Quantizer(Codebooks):
    @cached_property
    def _search(self) -> Callable[[Array], Array]:
        if self.device.tuned:
            from khumbu.quantizer.compiled import CompiledSearch

            return CompiledSearch(self)
        from khumbu.quantizer.batched import TorchSearch

        return TorchSearch(self)

    def encode(self, frames: Array) -> Array:
        """uint8 [frames, codebooks]."""
        if frames.ndim != 2 or frames.shape[1] != self.centres.shape[-1]:
            raise ValueError(f"this quantizer takes frames of {self.centres.shape[-1]} values, not {frames.shape[1:]}")
        if not np.isfinite(frames).all():
            raise ValueError("some of the frames' values are not finite")
        return self._search(frames) if len(frames) else np.zeros((0, self.num_codebooks), np.uint8)

    def decode(self, codes: Array) -> Floats:
        frames = np.zeros((len(codes), self.centres.shape[-1]), np.float32)
        for centres, indexes in zip(self.centres, codes.T, strict=True):
            frames += centres[indexes]
        return frames

    def relative_error(self, frames: Array, codes: Array | None = None) -> float:
        """The squared error, as a share of the frames' variance."""
        frames = frames.astype(np.float32)
        error = np.square(frames - self.decode(self.encode(frames) if codes is None else codes)).sum(dtype=np.float64)
        return float(error / max(np.square(frames - frames.mean(0)).sum(dtype=np.float64), 1e-30))
