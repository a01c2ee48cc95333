"""Matrix products with a third fewer multiplications, by Winograd's inner product.

x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1, and the last two terms are summed once for a row
or a column. Two inputs in three are taken that way, which pays where the adders work beside the
multipliers. Rows and columns are first scaled alike, so the error stays near a plain product's.
"""

import numpy as np

from khumbu import hardware
from khumbu.arrays import Array, aligned
from khumbu.kernels.compiling import inlined, kernel
from khumbu.kernels.matrix import Matrix
from khumbu.kernels.simd import (
    LANES,
    add_paired,
    add_product,
    element,
    fma,
    load,
    prefetch,
    splat,
    store,
    total,
    zero_vectors,
)

_TILE_ROWS = 12
_GROUP = 3 * LANES  # inputs: the firsts of the pairs, their seconds, and the single ones
_DEPTH = 1056 // _GROUP * _GROUP
_ROWS_HELD = 16 * _TILE_ROWS  # in the second-level cache
_LEAST_SIZE = 384  # with fewer inputs or outputs, packing the rows costs what is saved
_ZERO = np.float32(0)


@inlined
def _pack(x: Array, at: int, inputs: int, row: Array, packed: Array, place: int) -> tuple[np.float32, np.float32]:
    """Lays one scaled row into its tile. Gives the scale, and the sum of its pairs' products."""
    for k in range(inputs):
        row[k] = element(x, at + k)
    squares = pairs = splat(_ZERO, LANES)
    for k in range(0, len(row), LANES):
        squares = fma(load(row, k, LANES), load(row, k, LANES), squares)
    scale = np.float32(np.sqrt(total(squares) / inputs))
    factor = splat(np.float32(1 / scale) if scale > 0 else _ZERO, LANES)
    for k in range(0, len(row), _GROUP):
        first, second = load(row, k, LANES) * factor, load(row, k + LANES, LANES) * factor
        pairs = fma(first, second, pairs)
        store(packed, place + k * _TILE_ROWS, first)
        store(packed, place + k * _TILE_ROWS + LANES, second)
        store(packed, place + k * _TILE_ROWS + 2 * LANES, load(row, k + 2 * LANES, LANES) * factor)
    return scale, total(pairs)


@kernel
def _multiply(
    x: Array, stride: int, inputs: int, panels: Array, of_columns: Array, packed: Array, start: Array, out: Array
) -> None:
    """out = start + x @ weights. `of_columns` has the columns' scales, and the sums of their pairs' products."""
    (rows, columns), depth = out.shape, panels.shape[1] * _GROUP
    start_stride = columns if len(start) > 1 else 0
    row, of_rows = np.zeros(depth, np.float32), np.empty((_ROWS_HELD, 2), np.float32)
    tiles = -(-rows // _TILE_ROWS)
    block = -(-tiles // -(-rows // _ROWS_HELD)) * _TILE_ROWS  # of equal sizes, as each reads all the weights
    for top in range(0, rows, block):
        held = min(block, rows - top)
        lines = min(12, -(-_GROUP // -(-held // _TILE_ROWS)))  # so that the tiles fetch the next panel between them
        for r in range(held):
            place = (r - r % _TILE_ROWS) * depth + r % _TILE_ROWS * _GROUP
            of_rows[r, 0], of_rows[r, 1] = _pack(x, (top + r) * stride, inputs, row, packed, place)
        for left in range(0, columns, LANES):
            scales, pairs = load(of_columns, left, LANES), load(of_columns, columns + left, LANES)
            ahead = (left + LANES) * depth
            for tile in range(0, held, _TILE_ROWS):
                sums = zero_vectors(_TILE_ROWS)
                for r in range(_TILE_ROWS):
                    prefetch(out, (top + tile + r) * columns + left)
                for k in range(0, depth, _GROUP):
                    for _ in range(lines):
                        prefetch(panels, ahead)
                        ahead += 16
                    at, weights = tile * depth + k * _TILE_ROWS, left * depth + k * LANES
                    for lane in range(LANES):
                        sums = add_paired(sums, packed, at + lane, panels, weights + lane * _GROUP)
                for r in range(min(_TILE_ROWS, held - tile)):
                    scaled = (sums[r] - pairs - splat(of_rows[tile + r, 1], LANES)) * scales
                    begun = load(start, (top + tile + r) * start_stride + left, LANES)
                    store(out, (top + tile + r) * columns + left, add_product(begun, of_rows[tile + r, 0], scaled))


@kernel
def _pack_columns(columns: Array, near: int, inputs: int, panels: Array, of_columns: Array) -> None:
    """Each is scaled as a row is, and a vector's worth of them are then turned to lie side by side."""
    depth = panels.shape[1] * _GROUP
    row, packed = np.zeros(depth, np.float32), np.empty((panels.shape[1], _TILE_ROWS, 3, LANES), np.float32)
    for column in range(len(columns)):
        at = column * columns.shape[1] + near
        of_columns[0, column], of_columns[1, column] = _pack(columns, at, inputs, row, packed, 0)
        panel = panels[column // LANES]
        for group in range(len(panel)):
            for lane in range(LANES):
                for part in range(3):
                    panel[group, lane, part, column % LANES] = packed[group, 0, part, lane]


def _packed(columns: Array, near: int, inputs: int) -> tuple[Array, Array]:
    panels = aligned((len(columns) // LANES, -(-inputs // _GROUP), LANES, 3, LANES), np.float32)
    _pack_columns(columns, near, inputs, panels, of_columns := np.empty((2, len(columns)), np.float32))
    return panels, of_columns


class PairedMatrix:
    """Is called like `Matrix`, in float32. The outputs must be whole vectors."""

    def __init__(self, weights: Array, bias: Array | None = None) -> None:
        self.inputs, self.outputs = weights.shape
        groups = -(-self.inputs // _GROUP)
        self._depth = -(-groups // -(-self.inputs // _DEPTH)) * _GROUP
        columns, starts = np.ascontiguousarray(weights.T, np.float32), range(0, self.inputs, self._depth)
        self._parts = [_packed(columns, near, min(self._depth, self.inputs - near)) for near in starts]
        self._bias = np.zeros((1, self.outputs), np.float32)
        self._bias[0] = 0 if bias is None else bias

    def __call__(self, x: Array, stride: int = 0, onto: Array | None = None) -> Array:
        x, stride = np.ascontiguousarray(x, np.float32).ravel(), stride or self.inputs
        shape = (x.size - self.inputs) // stride + 1, self.outputs
        start = self._bias if onto is None else np.ascontiguousarray(onto, np.float32)
        out = aligned(shape, np.float32) if onto is None else start
        assert out.shape == shape
        packed = aligned((_ROWS_HELD, self._depth), np.float32)
        for near, part in zip(range(0, self.inputs, self._depth), self._parts, strict=True):
            _multiply(x[near:], stride, min(self._depth, self.inputs - near), *part, packed, start, out)
            start = out
        return out


def pairing_pays(inputs: int, outputs: int) -> bool:
    return hardware.adds_while_multiplying() and min(inputs, outputs) >= _LEAST_SIZE and outputs % LANES == 0


def fastest_matrix(weights: Array, bias: Array | None = None) -> Matrix | PairedMatrix:
    """For many rows at a time."""
    return (PairedMatrix if pairing_pays(*weights.shape) else Matrix)(weights, bias)
