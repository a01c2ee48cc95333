"""The codebook search and the trainer's sums on the compiled kernels.

The products of frames and centres are in int16, at twice float32's speed.
"""

from concurrent.futures import Executor

import numpy as np

from khumbu.arrays import Array, Floats, aligned
from khumbu.kernels import search as kernels
from khumbu.kernels.matrix import Matrix
from khumbu.quantizer.codebooks import CODEBOOK_SIZE, Codebooks

_FRAMES_A_BLOCK = 240
_FRAMES_A_TURN = 10 * _FRAMES_A_BLOCK  # of a thread


def _as_floats(rows: Array) -> Floats:
    if rows.dtype != np.float16:
        return np.ascontiguousarray(rows, np.float32)
    floats = np.empty(rows.shape, np.float32)
    kernels.widen(rows.ravel().view(np.uint16), floats.ravel())
    return floats


def _as_integers(rows: Array, origin: Floats) -> tuple[Array, Floats]:
    """Pairs of int16 as int32, and each row's unit."""
    pairs, steps = np.zeros((len(rows), (len(origin) + 1) // 2), np.int32), np.empty(len(rows), np.float32)
    kernels.to_integers(_as_floats(rows), origin, pairs.view(np.int16), steps)
    return pairs, steps


class CompiledSearch:
    def __init__(self, quantizer: Codebooks) -> None:
        self._books, self._widths = quantizer.num_codebooks, np.array(quantizer.widths)
        if self._books > kernels.MAX_BOOKS or not 0 < self._widths.min() <= self._widths.max() <= kernels.MAX_WIDTH:
            raise ValueError(f"the search takes up to {kernels.MAX_BOOKS} codebooks and {kernels.MAX_WIDTH} paths")
        self._origin, centres = quantizer.centred()
        weights, self._offsets = -2 * centres, np.square(centres).sum(1)
        if guess := quantizer.start:  # negated, as the search looks for the lowest
            weights = np.concatenate([weights, -guess.weight])
            self._offsets = np.concatenate([self._offsets, -(guess.bias + guess.weight @ self._origin)])
        integers, self._factors = _as_integers(weights, 0 * self._origin)
        self._products = Matrix(integers.T)
        self._pair = aligned((self._books, len(centres), CODEBOOK_SIZE), np.int16)
        self._scales = np.zeros(self._books, np.float32)
        for book, own in enumerate(np.split(centres, self._books)):
            table = Matrix(2 * own.T)(centres).reshape(self._books, CODEBOOK_SIZE, CODEBOOK_SIZE)
            table[book] = 0
            # No sum of one row from each codebook can overflow.
            self._scales[book] = np.abs(table).max(1).sum(0).max() / 32_000 + 1e-30
            self._pair[book] = np.rint(table / self._scales[book]).reshape(-1, CODEBOOK_SIZE)

    def __call__(self, frames: Array) -> Array:
        codes = np.zeros((len(frames), self._books), np.uint8)
        tables = self._factors, self._offsets, self._pair, self._scales, self._widths
        for first in range(0, len(frames), _FRAMES_A_BLOCK):
            integers, steps = _as_integers(frames[first : first + _FRAMES_A_BLOCK], self._origin)
            kernels.search(self._products(integers), steps, *tables, codes[first : first + _FRAMES_A_BLOCK])
        return codes


class CompiledFrames:
    """Threads take fixed blocks of frames, so the result does not depend on their number."""

    def __init__(self, frames: Array, threads: Executor) -> None:
        self._frames, self._threads = frames, threads

    def encode(self, quantizer: Codebooks, count: int) -> Array:
        blocks = np.split(self._frames[:count], range(_FRAMES_A_TURN, count, _FRAMES_A_TURN))
        return np.concatenate(list(self._threads.map(CompiledSearch(quantizer), blocks)))

    def sums(self, codes: Array, origin: Floats) -> Array:
        sums = np.zeros((codes.shape[1] * CODEBOOK_SIZE, len(origin)), np.float32)
        for first in range(0, len(codes), _FRAMES_A_BLOCK):
            chosen = codes[first : first + _FRAMES_A_BLOCK]
            kernels.add_by_centre(_as_floats(self._frames[first : first + len(chosen)]) - origin, chosen, sums)
        return sums
