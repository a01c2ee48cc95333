"""Self-attention in float32, with a block of scores that stays in the cache."""

import numpy as np

from khumbu.arrays import Floats
from khumbu.kernels.activations import exponentiate
from khumbu.kernels.matrix import TILE_ROWS, Matrix

_QUERIES_A_BLOCK = 24 * TILE_ROWS


def attend(query: Floats, key: Floats, value: Floats) -> Floats:
    """For one clip, all [heads, frames, width]."""
    heads, frames, width = query.shape
    mixed, totals = np.empty((frames, heads, width), np.float32), np.empty((heads, frames), np.float32)
    for head in range(heads):
        scoring, mixing = Matrix(key[head].T), Matrix(value[head])
        queries = query[head] * np.float32(width**-0.5)
        for first in range(0, frames, _QUERIES_A_BLOCK):
            block = slice(first, first + _QUERIES_A_BLOCK)
            scores = scoring.padded(queries[block])
            exponentiate(scores, frames, totals[head, block])
            mixed[block, head] = mixing(scores, scores.shape[1])
    mixed /= totals.T[..., None]
    return mixed.transpose(1, 0, 2)
