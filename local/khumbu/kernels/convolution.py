"""Convolution over [time, channels] with fewer products, by the Toom-Cook (Winograd) method.

Seen in blocks of one stride, a strided convolution has two or three taps. Five blocks of input are
evaluated at five points, each point takes one matrix product, and the results are interpolated:
four outputs for five products instead of eight, or three for five instead of nine.
"""

from collections.abc import Callable

import numpy as np

from khumbu.arrays import Array, Floats, aligned
from khumbu.kernels.compiling import kernel
from khumbu.kernels.matrix import Matrix
from khumbu.kernels.simd import LANES, add_product, element, load, splat, store

_POINTS = 5
_FINITE_POINTS = (0.0, 1.0, -1.0, 0.5)  # and infinity
_LEAST_WEIGHTS = 2048  # in a tap; with fewer, the two transforms cost what they save


@kernel
def _evaluate(x: Array, stride: int, blocks: int, step: int, mixing: Array, out: Array) -> None:
    """out[point, tile] from the five blocks that start at tile * step. Past the end, the last block repeats."""
    _, tiles, width = out.shape
    for tile in range(tiles):
        first, last = tile * step * stride, (blocks - 1) * stride
        for k in range(0, width, LANES):
            a, b = load(x, first + k, LANES), load(x, first + stride + k, LANES)
            c, d = load(x, min(first + 2 * stride, last) + k, LANES), load(x, min(first + 3 * stride, last) + k, LANES)
            e = load(x, min(first + 4 * stride, last) + k, LANES)
            for point in range(_POINTS):
                row = point * _POINTS
                total = add_product(a * splat(element(mixing, row), LANES), element(mixing, row + 1), b)
                total = add_product(add_product(total, element(mixing, row + 2), c), element(mixing, row + 3), d)
                store(out, (point * tiles + tile) * width + k, add_product(total, element(mixing, row + 4), e))


@kernel
def _interpolate(a: Array, b: Array, c: Array, d: Array, e: Array, mixing: Array, bias: Array, out: Array) -> None:
    """From each point's [tiles, outputs]."""
    step, width = len(mixing), len(bias)
    for tile in range(len(a)):
        for k in range(0, width, LANES):
            at = tile * width + k
            for frame in range(step):
                row = frame * _POINTS
                total = add_product(load(bias, k, LANES), element(mixing, row), load(a, at, LANES))
                total = add_product(total, element(mixing, row + 1), load(b, at, LANES))
                total = add_product(total, element(mixing, row + 2), load(c, at, LANES))
                total = add_product(total, element(mixing, row + 3), load(d, at, LANES))
                total = add_product(total, element(mixing, row + 4), load(e, at, LANES))
                store(out, (tile * step + frame) * width + k, total)


def _powers(count: int) -> Array:
    """[points, count]: evaluates a polynomial of that many terms."""
    return np.vstack([np.vander(_FINITE_POINTS, count, increasing=True), np.eye(count)[-1]])


class Convolution:
    """Unpadded. `kernel` is [outputs, inputs, width]. The rounding depends on where `x` starts and ends."""

    def __init__(
        self, kernel: Floats, bias: Floats | None, stride: int, matrix: Callable[..., Callable[..., Array]] = Matrix
    ) -> None:
        self._outputs, inputs, self._width = kernel.shape
        self._stride, self._block = stride, stride * inputs
        weights = kernel.transpose(2, 1, 0).reshape(-1, self._outputs)
        taps = -(-self._width // stride)
        # Of each block, these first inputs meet every tap. The others miss the last one.
        self._shared = len(weights) - (taps - 1) * self._block
        fits = taps == 2 or (taps == 3 and self._shared == self._block)
        pays = self._shared * self._outputs >= _LEAST_WEIGHTS and not (self._shared % LANES or self._outputs % LANES)
        self._direct = None if fits and pays else matrix(weights, bias)
        if self._direct:
            return
        by_tap = np.stack([weights[tap * self._block :][: self._shared] for tap in range(taps)])
        self._matrices = [matrix(np.tensordot(row, by_tap, 1)) for row in _powers(taps).astype(np.float32)]
        self._rest = matrix(weights[self._shared : self._block]) if self._shared < self._block else None
        self._evaluation = np.ascontiguousarray(np.linalg.inv(_powers(_POINTS)).T, np.float32)
        self._interpolation = np.ascontiguousarray(_powers(_POINTS + 1 - taps).T, np.float32)
        self._bias = np.zeros(self._outputs, np.float32) if bias is None else np.array(bias, np.float32)

    def __call__(self, x: Floats) -> Floats:
        x = np.ascontiguousarray(x, np.float32)
        if self._direct:
            return self._direct(x, self._block)
        frames, step = (len(x) - self._width) // self._stride + 1, len(self._interpolation)
        tiles = -(-frames // step)
        at_points = aligned((_POINTS, tiles, self._shared), np.float32)
        _evaluate(x, self._block, frames + _POINTS - step, step, self._evaluation, at_points)
        a, b, c, d, e = (np.ascontiguousarray(m(rows)) for m, rows in zip(self._matrices, at_points, strict=True))
        out = aligned((tiles * step, self._outputs), np.float32)
        _interpolate(a, b, c, d, e, self._interpolation, self._bias, out)
        if self._rest:
            return self._rest(x.ravel()[self._shared : frames * self._block], self._block, onto=out[:frames])
        return out[:frames]
