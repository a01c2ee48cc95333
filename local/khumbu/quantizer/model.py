"""A quantizer: a frame is approximated by the sum of one centre from each codebook."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.quantizer import kernels

CODEBOOK_SIZE = 256
BEAM_WIDTH = 8
_FRAMES_A_BLOCK = 512
_MOST_APART = 1.015


@dataclass(frozen=True)
class Classifier:
    """A linear first guess at each codebook's index: multi_quantization's `to_logits`."""

    weight: Floats  # [codebooks * 256, dimensions]
    bias: Floats

    def guess(self, frames: Floats) -> Array:
        logits = frames @ self.weight.T + self.bias
        codes: Array = logits.reshape(len(frames), -1, CODEBOOK_SIZE).argmax(-1).astype(np.uint8)
        return codes


@dataclass(frozen=True)
class Quantizer:
    """A beam suits only centres that were trained with one. Others need `start` to be refined from."""

    centres: Floats  # [codebooks, 256, dimensions]
    start: Classifier | None = None

    @property
    def num_codebooks(self) -> int:
        return len(self.centres)

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats, Floats]:
        # The first codebook holds the data's mean, which would cost the tables their precision.
        origin = self.centres[0].mean(0)
        flat = self.centres.reshape(-1, self.centres.shape[-1]).copy()
        flat[:CODEBOOK_SIZE] -= origin
        return origin, np.ascontiguousarray(-2 * flat.T), np.square(flat).sum(1), 2 * (flat @ flat.T)

    def encode(self, frames: Array) -> Array:
        """uint8 [frames, codebooks]."""
        origin, products, norms, pair = self._tables
        codes = np.zeros((len(frames), self.num_codebooks), np.uint8)
        for first in range(0, len(frames), _FRAMES_A_BLOCK):
            block = frames[first : first + _FRAMES_A_BLOCK].astype(np.float32)
            found = codes[first : first + _FRAMES_A_BLOCK]
            unary = (block - origin) @ products
            unary += norms
            if self.start:
                found[:] = self.start.guess(block)
                kernels.refine(unary, pair, CODEBOOK_SIZE, found)
            else:
                kernels.beam_search(unary, pair, CODEBOOK_SIZE, BEAM_WIDTH, found)
        return codes

    def decode(self, codes: Array) -> Floats:
        frames = np.zeros((len(codes), self.centres.shape[-1]), np.float32)
        for centres, indexes in zip(self.centres, codes.T, strict=True):
            frames += centres[indexes]
        return frames

    def relative_error(self, frames: Array) -> float:
        """The squared error, as a share of the frames' variance."""
        frames = frames.astype(np.float32)
        error = np.square(frames - self.decode(self.encode(frames))).sum(dtype=np.float64)
        return float(error / max(np.square(frames - frames.mean(0)).sum(dtype=np.float64), 1e-30))


def with_fitting_search(centres: Floats, classifier: Classifier, held_out: Array) -> Quantizer:
    """The beam, which is the faster, unless multi_quantization's search could not keep up with it.

    A checkpoint must give like indexes in either tool. The searches part where codebooks are many
    for the dimensions, so that no linear guess comes near the best indexes.
    """
    beam, refined = Quantizer(centres), Quantizer(centres, classifier)
    return beam if refined.relative_error(held_out) <= _MOST_APART * beam.relative_error(held_out) else refined
