"""A quantizer: a frame is approximated by the sum of one centre from each codebook."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.models.device import Device

CODEBOOK_SIZE = 256
# The paths kept in each sweep through the codebooks: without a first guess, and from one.
BEAM = (16, 4)
REFINEMENT = (16, 8, 8, 8, 8)


@dataclass(frozen=True)
class Classifier:
    """A linear first guess at each codebook's index: multi_quantization's `to_logits`."""

    weight: Floats  # [codebooks * 256, dimensions]
    bias: Floats


@dataclass(frozen=True)
class Quantizer:
    """A beam suits only centres that were trained with one. Others need `start` to be refined from."""

    centres: Floats  # [codebooks, 256, dimensions]
    start: Classifier | None = None
    device: Device = field(default_factory=Device.cpu)
    sweeps: tuple[int, ...] = ()  # by default BEAM or REFINEMENT

    @property
    def num_codebooks(self) -> int:
        return len(self.centres)

    @property
    def widths(self) -> tuple[int, ...]:
        return (1,) if self.num_codebooks == 1 else self.sweeps or (REFINEMENT if self.start else BEAM)

    def centred(self) -> tuple[Floats, Floats]:
        """An origin, and all the centres in rows, less it. The data's mean would cost the search its precision."""
        means = self.centres.mean(1, keepdims=True)
        return means.sum((0, 1)), (self.centres - means).reshape(-1, self.centres.shape[-1])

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
