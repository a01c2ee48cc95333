"""Products of floats by way of int16 or int8, of which a processor multiplies two or four times as many at once.

Each row and each column of weights has a scale of its own, and the integer sums are exact. So a row's result is the
same in any batch.
"""

import hashlib
from collections.abc import Callable

import numpy as np

from khumbu.arrays import Array, aligned
from khumbu.hardware import cpu_has_vnni
from khumbu.kernels.byte_matrix import LONGEST_INPUTS, LONGEST_WEIGHTS, OFFSET, ByteMatrix
from khumbu.kernels.compiling import kernel
from khumbu.kernels.matrix import Matrix
from khumbu.kernels.simd import (
    LANES,
    as_floats,
    element,
    fma,
    hadamard,
    load,
    lowest,
    minimum,
    neighbours,
    splat,
    store,
    sums_by_place,
    total,
)

# No value of a vector this long overflows an int16, and no product of two of them an int32.
LENGTH = 32_000
_TINY, _LARGEST_BYTE = np.float32(1e-30), np.float32(127)
_ROTATED = 64  # channels in a block
# Without these, a Hadamard matrix would gather a block's mean in one channel.
_SIGNS = 1 - 2 * np.unpackbits(np.frombuffer(hashlib.sha256().digest()[:8], np.uint8)).astype(np.float32)
_ROWS_A_SHAPE = 16  # oneDNN compiles, and keeps, a kernel for every shape


@kernel
def _round_rows(x: Array, stride: int, integers: Array, steps: Array) -> None:
    rows, width = integers.shape
    for row in range(rows):
        values, out = x[row * stride : row * stride + width], integers[row]
        low = high = splat(np.float32(0), LANES)
        for k in range(0, width, 2 * LANES):
            a, b = load(values, k, LANES), load(values, k + LANES, LANES)
            low, high = fma(a, a, low), fma(b, b, high)
        steps[row] = np.sqrt(total(low + high) + _TINY) / LENGTH
        factor = np.float32(1) / steps[row]
        for k in range(width):
            out[k] = np.int16(np.int32(np.rint(values[k] * factor)))


@kernel
def _round_rotated_rows(
    x: Array, stride: int, signs: Array, are_weights: bool, offset: int, out: Array, steps: Array
) -> None:
    """Each row is scaled as far as the limits of `ByteMatrix` allow. Extremes are kept negated, as minima."""
    width, longest = out.shape[1], np.float32(LONGEST_WEIGHTS if are_weights else LONGEST_INPUTS)
    rotated, flips, zero = np.empty(width, np.float32), load(signs, 0, _ROTATED), splat(np.float32(0), _ROTATED)
    for row in range(len(steps)):
        least, powers, integers = zero, sums_by_place(zero), out[row]
        for k in range(0, width, _ROTATED):
            block = hadamard(load(x, row * stride + k, _ROTATED) * flips)
            store(rotated, k, block)
            negated = zero - block
            least, own = minimum(least, minimum(block, negated)), sums_by_place(block * negated)
            powers = minimum(powers, own + neighbours(own))
            if are_weights:
                least = minimum(least, minimum(block + neighbours(block), negated + neighbours(negated)))
        steps[row] = max((_TINY - lowest(least)) / _LARGEST_BYTE, np.sqrt(-lowest(powers)) / longest)
        factor = np.float32(1) / steps[row]
        for k in range(width):
            integers[k] = np.int32(np.rint(rotated[k] * factor)) + np.int32(offset)


@kernel
def _scale_back(sums: Array, of_rows: Array, of_columns: Array, start: Array, start_stride: int, out: Array) -> None:
    """`out` may be the memory of `sums`, or of `start`."""
    rows, width = out.shape
    for row in range(rows):
        step, first = splat(element(of_rows, row), LANES), row * sums.shape[1]
        for k in range(0, width, LANES):
            scaled = as_floats(load(sums, first + k, LANES)) * load(of_columns, k, LANES)
            store(out, row * width + k, fma(scaled, step, load(start, row * start_stride + k, LANES)))


class RoundedMatrix:
    """In int16, which keeps about 12 bits of a typical value, where bfloat16 keeps 8.

    It is called like `Matrix`, in float32. Both sizes must be multiples of 32.
    """

    def __init__(self, weights: Array, bias: Array | None = None) -> None:
        self.inputs, self.outputs = weights.shape
        columns, self._steps = self._rounded(np.ascontiguousarray(weights.T, np.float32).ravel(), self.inputs, True)
        self._multiply = self._product_with(columns)
        self._bias = np.zeros((1, self.outputs), np.float32)
        self._bias[0] = 0 if bias is None else bias

    def _steps_for(self, x: Array, stride: int) -> Array:
        return np.empty((x.size - self.inputs) // stride + 1, np.float32)

    def _rounded(self, x: Array, stride: int, are_weights: bool = False) -> tuple[Array, Array]:
        """The rows as integers, and what 1 stands for in each."""
        steps = self._steps_for(x, stride)
        _round_rows(x, stride, integers := aligned((len(steps), self.inputs), np.int16), steps)
        return integers, steps

    def _product_with(self, columns: Array) -> Callable[[Array], Array]:
        matrix = Matrix(columns.view(np.int32).T)
        return lambda rows: matrix.padded(rows.view(np.int32))

    def __call__(self, x: Array, stride: int = 0, onto: Array | None = None) -> Array:
        integers, steps = self._rounded(np.ascontiguousarray(x, np.float32).ravel(), stride or self.inputs)
        sums, rows = self._multiply(integers), len(steps)
        if onto is None:
            out = sums.view(np.float32).ravel()[: rows * self.outputs].reshape(rows, self.outputs)
            _scale_back(sums, steps, self._steps, self._bias, 0, out)
        else:
            out = np.ascontiguousarray(onto, np.float32)
            assert out.shape == (rows, self.outputs)
            _scale_back(sums, steps, self._steps, out, self.outputs, out)
        return out


class RotatedMatrix(RoundedMatrix):
    """In int8, for inputs in multiples of 64.

    A few huge channels would leave the others no bits. So each block of channels is rotated first, and the weights
    with it, which spreads them out. Processors with VNNI and without multiply the same integers, to the same sums.
    """

    def __init__(self, weights: Array, bias: Array | None = None) -> None:
        self._has_vnni = cpu_has_vnni()
        super().__init__(weights, bias)
        self._steps /= _ROTATED

    def _rounded(self, x: Array, stride: int, are_weights: bool = False) -> tuple[Array, Array]:
        rows, offset = len(steps := self._steps_for(x, stride)), 0 if self._has_vnni or are_weights else OFFSET
        integers = aligned((rows + -rows % _ROWS_A_SHAPE if self._has_vnni else rows, self.inputs), np.int8)
        _round_rotated_rows(x, stride, _SIGNS, are_weights, offset, integers, steps)
        return integers, steps

    def _product_with(self, columns: Array) -> Callable[[Array], Array]:
        if not self._has_vnni:
            return ByteMatrix(columns)
        import torch

        weights = torch.from_numpy(columns).T.contiguous()
        return lambda rows: torch._int_mm(torch.from_numpy(rows), weights).numpy()


def rounded_matrix(weights: Array, bias: Array | None = None, precision: str = "int16") -> Matrix | RoundedMatrix:
    """The few small products of other sizes take the next precision that fits them."""
    if any(size % 32 for size in weights.shape):
        return Matrix(weights, bias)
    return (RotatedMatrix if precision == "int8" and not len(weights) % _ROTATED else RoundedMatrix)(weights, bias)
