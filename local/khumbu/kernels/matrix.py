"""Matrix products with packed weights.

Unlike BLAS they take rows that overlap, as a convolution's do, and they sum in one fixed order, so
a row's result is the same in any batch.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from khumbu.arrays import Array, aligned
from khumbu.kernels.compiling import kernel
from khumbu.kernels.simd import LANES, REGISTERS, add_product, element, load, prefetch, store

TILE_ROWS = 6
_WIDEST = LANES * REGISTERS // 8  # six such sums and one row of weights fit the registers
_DEPTH = 512  # of the part of a panel that stays in the second-level cache
_INPUTS_HELD = 96 << 10  # as do this many inputs


@cache
def _kernel(width: int) -> Callable[..., None]:
    def multiply(x: Array, stride: int, rows: int, panels: Array, start: Array, start_stride: int, out: Array) -> None:
        """out = start + x @ panels. A tile that is short of rows repeats the last one."""
        depth, columns = panels.shape[1], len(panels) * width
        block = max(16, _INPUTS_HELD // min(stride, depth) // TILE_ROWS) * TILE_ROWS
        for top in range(0, rows, block):
            last = min(rows, top + block) - 1
            for panel in range(len(panels)):
                for near in range(0, depth, _DEPTH):
                    far, left = min(depth, near + _DEPTH), panel * width
                    sums, step = (out, columns) if near else (start, start_stride)
                    ahead = (panel * depth + far) * width
                    for a in range(top, last + 1, TILE_ROWS):
                        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
                        e, f = min(a + 4, last), min(a + 5, last)
                        sum_a, sum_b = load(sums, a * step + left, width), load(sums, b * step + left, width)
                        sum_c, sum_d = load(sums, c * step + left, width), load(sums, d * step + left, width)
                        sum_e, sum_f = load(sums, e * step + left, width), load(sums, f * step + left, width)
                        for k in range(near, far):
                            weights = load(panels, (panel * depth + k) * width, width)
                            if width == _WIDEST:
                                prefetch(panels, ahead + (k - near) * 16)
                            sum_a = add_product(sum_a, element(x, a * stride + k), weights)
                            sum_b = add_product(sum_b, element(x, b * stride + k), weights)
                            sum_c = add_product(sum_c, element(x, c * stride + k), weights)
                            sum_d = add_product(sum_d, element(x, d * stride + k), weights)
                            sum_e = add_product(sum_e, element(x, e * stride + k), weights)
                            sum_f = add_product(sum_f, element(x, f * stride + k), weights)
                        ahead = min(ahead + (far - near) * 16, (panel * depth + 2 * far - near) * width)
                        store(out, a * columns + left, sum_a)
                        store(out, b * columns + left, sum_b)
                        store(out, c * columns + left, sum_c)
                        store(out, d * columns + left, sum_d)
                        store(out, e * columns + left, sum_e)
                        store(out, f * columns + left, sum_f)

    multiply.__qualname__ = f"multiply_{width}"
    return kernel(multiply)


class Matrix:
    """[inputs, outputs] in float32, or in int32 of which each holds the int16 of two inputs."""

    def __init__(self, weights: Array, bias: Array | None = None) -> None:
        self.inputs, self.outputs = weights.shape
        self.dtype: np.dtype[Any] = weights.dtype
        width = min(_WIDEST, max(LANES, 1 << (self.outputs - 1).bit_length()))
        self.columns = self.outputs + -self.outputs % width
        self._panels = aligned((self.columns // width, self.inputs, width), self.dtype)
        self._panels[-1] = 0
        self.refill(weights)
        self._bias = np.zeros((1, self.columns), self.dtype)
        self._bias[0, : self.outputs] = 0 if bias is None else bias
        self._multiply = _kernel(width)

    def refill(self, weights: Array) -> None:
        """With other weights of the same shape."""
        width = self._panels.shape[2]
        full, rest = divmod(self.outputs, width)
        self._panels[:full] = weights[:, : full * width].reshape(self.inputs, full, width).transpose(1, 0, 2)
        self._panels[full:, :, :rest] = weights[:, full * width :]

    def into(self, x: Array, out: Array) -> None:
        """For a loop that keeps its arrays in the cache. Both are contiguous, and `out` has `columns` columns."""
        assert x.shape[1] >= self.inputs and out.shape == (len(x), self.columns)
        self._multiply(x, x.shape[1], len(x), self._panels, self._bias, 0, out)

    def __call__(self, x: Array, stride: int = 0, onto: Array | None = None) -> Array:
        """A row of inputs starts every `stride` elements of `x`. `onto` takes the bias's place, and may be reused."""
        return self.padded(x, stride, onto)[:, : self.outputs]

    def padded(self, x: Array, stride: int = 0, onto: Array | None = None) -> Array:
        """The same in contiguous rows, which may end in some more columns."""
        x, stride = np.ascontiguousarray(x, self.dtype), stride or self.inputs
        rows = (x.size - self.inputs) // stride + 1
        if self.columns != self.outputs and onto is not None:
            onto = np.pad(onto, ((0, 0), (0, self.columns - self.outputs)))
        if onto is None:
            out = aligned((rows, self.columns), self.dtype)
            self._multiply(x, stride, rows, self._panels, self._bias, 0, out)
        else:
            out = np.ascontiguousarray(onto, self.dtype)
            assert out.shape == (rows, self.columns)
            self._multiply(x, stride, rows, self._panels, out, self.columns, out)
        return out
