"""Exact products of int8 on processors without VNNI, at nearly twice the speed of int16.

One instruction multiplies bytes and adds them in pairs, to int16. Widening each result would take as long again, so
eight are added up first. Both operands must be short enough for those sums to fit; see the limits below.
"""

from typing import Any

import numpy as np

from khumbu.arrays import Array, aligned
from khumbu.kernels.compiling import inlined, kernel
from khumbu.kernels.matrix import TILE_ROWS, WIDEST, tile_offsets
from khumbu.kernels.simd import add_byte_products, add_halves, as_halves, element, load, splat, store

# The longest that the 16 inputs and the 16 weights of one sum may be. Rounding adds up to 2 to each, and
# 207 * 158 fits an int16. Two neighbouring weights must also add up to 128 at most, or the instruction saturates.
LONGEST_INPUTS, LONGEST_WEIGHTS = 205, 156
OFFSET = 128  # which makes the inputs unsigned
_STEPS = 8  # of four bytes each, between two widenings
_INPUTS_HELD = 192 << 10  # bytes, which stay in the second-level cache


@inlined
def _step(sums: Any, x: Array, rows: Any, k: int, weights: Any) -> Any:
    return (
        add_byte_products(sums[0], element(x, rows[0] + k), weights),
        add_byte_products(sums[1], element(x, rows[1] + k), weights),
        add_byte_products(sums[2], element(x, rows[2] + k), weights),
        add_byte_products(sums[3], element(x, rows[3] + k), weights),
        add_byte_products(sums[4], element(x, rows[4] + k), weights),
        add_byte_products(sums[5], element(x, rows[5] + k), weights),
    )


@inlined
def _widen(tile: Array, row: int, halves: Any) -> None:
    store(tile, row * WIDEST, add_halves(load(tile, row * WIDEST, WIDEST), halves))


@kernel
def _multiply(x: Array, panels: Array, out: Array) -> None:
    (rows, depth), columns, tile = x.shape, out.shape[1], np.empty((TILE_ROWS, WIDEST), np.int32)
    blocks = max(1, round(rows * depth * 4 / _INPUTS_HELD))
    height = -(-rows // (blocks * TILE_ROWS)) * TILE_ROWS
    for top in range(0, rows, height):
        last = min(rows, top + height) - 1
        for left in range(0, columns, WIDEST):
            for row in range(top, last + 1, TILE_ROWS):
                inputs, at = tile_offsets(row, last, depth, 0), left * panels.shape[1]
                for place in range(TILE_ROWS):
                    store(tile, place * WIDEST, splat(np.int32(0), WIDEST))
                for first in range(0, depth, _STEPS):
                    start = as_halves(load(panels, at, WIDEST))
                    sums = start, start, start, start, start, start
                    for k in range(_STEPS):
                        at += WIDEST
                        sums = _step(sums, x, inputs, first + k, load(panels, at, WIDEST))
                    at += WIDEST
                    _widen(tile, 0, sums[0])
                    _widen(tile, 1, sums[1])
                    _widen(tile, 2, sums[2])
                    _widen(tile, 3, sums[3])
                    _widen(tile, 4, sums[4])
                    _widen(tile, 5, sums[5])
                for place in range(min(TILE_ROWS, last + 1 - row)):
                    store(out, (row + place) * columns + left, load(tile, place * WIDEST, WIDEST))


class ByteMatrix:
    """Takes int8 weights as [outputs, inputs], and rows of uint8 that have `OFFSET` added."""

    def __init__(self, columns: Array) -> None:
        grouped = np.pad(columns, ((0, -len(columns) % WIDEST), (0, 0))).reshape(
            -1, columns.shape[1] // 32, _STEPS, 2, 2
        )
        # Each sum starts at what takes the offset away again.
        starts = (-OFFSET * grouped.sum((2, 4), np.int32)).astype(np.int16).view(np.int32)
        words = np.concatenate([starts, grouped.reshape(*grouped.shape[:3], 4).view(np.int32)[..., 0]], 2)
        self._panels = aligned((len(words) // WIDEST, words[0].size, WIDEST), np.int32)
        self._panels[:] = words.reshape(len(self._panels), WIDEST, -1).transpose(0, 2, 1)

    def __call__(self, rows: Array) -> Array:
        """The int32 sums, in contiguous rows, which may end in some more columns."""
        out = aligned((len(rows), len(self._panels) * WIDEST), np.int32)
        _multiply(rows.view(np.int32), self._panels, out)
        return out
