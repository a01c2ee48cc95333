"""k-means, for HuBERT's labels."""

import numpy as np
import scipy.sparse

from khumbu.arrays import Array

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
