"""Matrix products with packed weights.

Unlike BLAS they take rows that overlap, as a convolution's do, and they sum in one fixed order, so
a row's result is the same in any batch.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from khumbu.arrays import Array, aligned
from khumbu.kernels.compiling import inlined, kernel
from khumbu.kernels.simd import LANES, REGISTERS, add_product, element, load, prefetch, store

TILE_ROWS = 6
WIDEST = LANES * REGISTERS // 8  # six such sums and one row of weights fit the registers
_DEPTH = 768  # of the part of a panel that stays in the second-level cache
_INPUTS_HELD = 96 * _DEPTH  # as do this many inputs
_LINE = 16  # values in a cache line
_UNROLLED = 4
_LEAST_TO_PREFETCH = 128


@inlined
def _add_products(sums: Any, x: Array, rows: Any, k: int, weights: Any) -> Any:
    return (
        add_product(sums[0], element(x, rows[0] + k), weights),
        add_product(sums[1], element(x, rows[1] + k), weights),
        add_product(sums[2], element(x, rows[2] + k), weights),
        add_product(sums[3], element(x, rows[3] + k), weights),
        add_product(sums[4], element(x, rows[4] + k), weights),
        add_product(sums[5], element(x, rows[5] + k), weights),
    )


@inlined
def tile_offsets(row: int, last: int, stride: int, column: int) -> Any:
    """Of a tile's rows. One that is short of rows repeats the last."""
    first, end = row * stride + column, last * stride + column
    b, c, d = min(end, first + stride), min(end, first + 2 * stride), min(end, first + 3 * stride)
    return first, b, c, d, min(end, first + 4 * stride), min(end, first + 5 * stride)


@cache
def _kernel(width: int, in_floats: bool) -> Callable[..., None]:
    def multiply(x: Array, stride: int, rows: int, panels: Array, start: Array, start_stride: int, out: Array) -> None:
        """out = start + x @ panels."""
        depth, columns = panels.shape[1], len(panels) * width
        part = -(-depth // (-(-depth // _DEPTH) * _LINE)) * _LINE
        # Blocks are of equal sizes, as each reads all the weights.
        blocks = max(1, round(rows * min(stride, part) / _INPUTS_HELD))
        tiles = max(1, -(-rows // (blocks * TILE_ROWS)))
        lines = min(_LINE, -(-width // tiles))  # so that the tiles fetch the next panel between them
        for top in range(0, rows, tiles * TILE_ROWS):
            last = min(rows, top + tiles * TILE_ROWS) - 1
            for near in range(0, depth, part):
                count = min(part, depth - near)
                begun, step = (out, columns) if near else (start, start_stride)
                for left in range(0, columns, width):
                    panel = left * depth + near * width
                    ahead = panel + depth * width if left + width < columns else (near + count) % depth * width
                    for row in range(top, last + 1, TILE_ROWS):
                        a, b, c, d, e, f = tile_offsets(row, last, step, left)
                        sums = (
                            load(begun, a, width),
                            load(begun, b, width),
                            load(begun, c, width),
                            load(begun, d, width),
                            load(begun, e, width),
                            load(begun, f, width),
                        )
                        inputs = tile_offsets(row, last, stride, near)
                        if width == WIDEST and count >= _LEAST_TO_PREFETCH:
                            for below in range(row + TILE_ROWS, row + 2 * TILE_ROWS):
                                for column in range(left, left + width, _LINE):
                                    prefetch(out, below * columns + column)
                        for first in range(0, count, _LINE):
                            if width == WIDEST:
                                for _ in range(lines):
                                    prefetch(panels, ahead)
                                    ahead += _LINE
                            # Unrolled integer sums would be reordered by LLVM, at a third of their speed.
                            if in_floats and first + _LINE <= count:
                                for group in range(_LINE // _UNROLLED):
                                    for place in range(_UNROLLED):
                                        k = first + group * _UNROLLED + place
                                        sums = _add_products(sums, x, inputs, k, load(panels, panel + k * width, width))
                            else:
                                for k in range(first, min(count, first + _LINE)):
                                    sums = _add_products(sums, x, inputs, k, load(panels, panel + k * width, width))
                        a, b, c, d, e, f = tile_offsets(row, last, columns, left)
                        store(out, a, sums[0])
                        store(out, b, sums[1])
                        store(out, c, sums[2])
                        store(out, d, sums[3])
                        store(out, e, sums[4])
                        store(out, f, sums[5])

    multiply.__qualname__ = f"multiply_{width}_{in_floats}"
    return kernel(multiply)


class Matrix:
    """[inputs, outputs] in float32, or in int32 of which each holds the int16 of two inputs."""

    def __init__(self, weights: Array, bias: Array | None = None) -> None:
        self.inputs, self.outputs = weights.shape
        self.dtype: np.dtype[Any] = weights.dtype
        width = min(WIDEST, max(LANES, 1 << (self.outputs - 1).bit_length()))
        self.columns = self.outputs + -self.outputs % width
        self._panels = aligned((self.columns // width, self.inputs, width), self.dtype)
        self._panels[-1] = 0
        self.refill(weights)
        self._bias = np.zeros((1, self.columns), self.dtype)
        self._bias[0, : self.outputs] = 0 if bias is None else bias
        self._multiply = _kernel(width, self.dtype.kind == "f")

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
