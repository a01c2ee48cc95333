"""Centres: k-means for HuBERT's labels, and a quantizer's, of which one from each codebook sum to a frame."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse

from khumbu.arrays import Array, Floats
from khumbu.models.device import Device

_ROUNDS, _SEEDING_FRAMES_A_CENTRE, _FRAMES_A_BLOCK = 20, 20, 2048


def nearest(frames: Array, centres: Array) -> Array:
    halves = np.square(centres).sum(1) / 2
    blocks = (frames[first : first + _FRAMES_A_BLOCK] for first in range(0, len(frames), _FRAMES_A_BLOCK))
    return np.concatenate([(halves - block @ centres.T).argmin(1) for block in blocks])


def k_means(frames: Array, count: int, seed: int) -> Array:
    """Lloyd's rounds from a k-means++ start. The frames are in random order."""
    rng, few = np.random.default_rng(seed), frames[: _SEEDING_FRAMES_A_CENTRE * count]
    centres, distances, lengths = few[:count].copy(), np.full(len(few), np.inf), np.square(few).sum(1)
    for number in range(1, count):
        last = centres[number - 1]
        distances = np.minimum(distances, np.maximum(lengths - 2 * few @ last + last @ last, 1e-9))
        centres[number] = few[rng.choice(len(few), p=distances / distances.sum())]
    for _ in range(_ROUNDS):
        chosen = nearest(frames, centres)
        members = scipy.sparse.csr_array(
            (np.ones(len(frames), "f"), (chosen, np.arange(len(frames)))), (count, len(frames))
        )
        used = (sizes := np.bincount(chosen, minlength=count)) > 0
        centres[used] = (members @ frames)[used] / sizes[used, None]
    return centres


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
class Codebooks:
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
