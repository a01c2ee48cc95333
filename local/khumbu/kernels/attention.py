"""Self-attention, with a block of scores that stays in the cache."""

import numpy as np

from khumbu.arrays import Floats, aligned
from khumbu.kernels.activations import exponentiate
from khumbu.kernels.matrix import TILE_ROWS, Matrix
from khumbu.kernels.rounded import RoundedMatrix

_QUERIES_A_BLOCK = 24 * TILE_ROWS


def attend(query: Floats, key: Floats, value: Floats) -> Floats:
    """For one clip, all [heads, frames, width]. There may be fewer queries than keys."""
    heads, frames, width = query.shape
    scoring, mixing = Matrix(key[0].T), Matrix(value[0])
    queries, totals = np.empty((frames, width), np.float32), np.empty((heads, frames), np.float32)
    held = aligned((_QUERIES_A_BLOCK, scoring.columns), np.float32)
    mixed = aligned((heads, frames, mixing.columns), np.float32)
    for head in range(heads):
        if head:
            scoring.refill(key[head].T)
            mixing.refill(value[head])
        np.multiply(query[head], np.float32(width**-0.5), out=queries)
        for first in range(0, frames, _QUERIES_A_BLOCK):
            block, scores = slice(first, first + _QUERIES_A_BLOCK), held[: frames - first]
            scoring.into(queries[block], scores)
            exponentiate(scores, key.shape[1], totals[head, block])
            mixing.into(scores, mixed[head, block])
    mixed /= totals[..., None]
    return mixed[..., :width]


def attend_in_integers(query: Floats, key: Floats, value: Floats) -> Floats:
    """The same with int16 products, for a width that is a multiple of 32."""
    heads, frames, width = query.shape
    keys, values = np.zeros((2, key.shape[1] + -key.shape[1] % 64, width), np.float32)
    mixed, totals = np.empty((heads, frames, width), np.float32), np.empty((heads, frames), np.float32)
    for head in range(heads):
        keys[: key.shape[1]], values[: key.shape[1]] = key[head], value[head]
        scoring, mixing = RoundedMatrix(keys.T), RoundedMatrix(values)
        queries = query[head] * np.float32(width**-0.5)
        for first in range(0, frames, _QUERIES_A_BLOCK):
            block = slice(first, first + _QUERIES_A_BLOCK)
            exponentiate(scores := scoring(queries[block]), key.shape[1], totals[head, block])
            mixed[head, block] = mixing(scores)
    mixed /= totals[..., None]
    return mixed
