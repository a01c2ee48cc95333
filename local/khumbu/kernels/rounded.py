"""Products of floats by way of int16, of which a processor multiplies twice as many at once.

Each row and each column of weights is scaled to one length and rounded. That keeps about 12 bits
of a typical value, where bfloat16 keeps 8, and the integer sums are exact.
"""

import numpy as np

from khumbu.arrays import Array, aligned
from khumbu.kernels.compiling import kernel
from khumbu.kernels.matrix import Matrix
from khumbu.kernels.simd import LANES, as_floats, element, fma, load, splat, store, total

# No value of a vector this long overflows an int16, and no product of two of them an int32.
LENGTH = 32_000
_TINY = np.float32(1e-30)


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
def _scale_back(sums: Array, of_rows: Array, of_columns: Array, start: Array, start_stride: int, out: Array) -> None:
    """`out` may be the memory of `sums`, or of `start`."""
    rows, width = out.shape
    for row in range(rows):
        step, first = splat(element(of_rows, row), LANES), row * sums.shape[1]
        for k in range(0, width, LANES):
            scaled = as_floats(load(sums, first + k, LANES)) * load(of_columns, k, LANES)
            store(out, row * width + k, fma(scaled, step, load(start, row * start_stride + k, LANES)))


def _rounded(x: Array, rows: int, stride: int, width: int) -> tuple[Array, Array]:
    integers, steps = aligned((rows, width), np.int16), np.empty(rows, np.float32)
    _round_rows(x, stride, integers, steps)
    return integers.view(np.int32), steps


class RoundedMatrix:
    """Is called like `Matrix`, in float32. Both sizes must be multiples of 32."""

    def __init__(self, weights: Array, bias: Array | None = None) -> None:
        self.inputs, self.outputs = weights.shape
        columns = np.ascontiguousarray(weights.T, np.float32).ravel()
        pairs, self._steps = _rounded(columns, self.outputs, self.inputs, self.inputs)
        self._matrix = Matrix(pairs.T)
        self._bias = np.zeros((1, self.outputs), np.float32)
        self._bias[0] = 0 if bias is None else bias

    def __call__(self, x: Array, stride: int = 0, onto: Array | None = None) -> Array:
        x, stride = np.ascontiguousarray(x, np.float32).ravel(), stride or self.inputs
        rows = (x.size - self.inputs) // stride + 1
        pairs, steps = _rounded(x, rows, stride, self.inputs)
        sums = self._matrix.padded(pairs)
        if onto is None:
            out = sums.view(np.float32).ravel()[: rows * self.outputs].reshape(rows, self.outputs)
            _scale_back(sums, steps, self._steps, self._bias, 0, out)
        else:
            out = np.ascontiguousarray(onto, np.float32)
            assert out.shape == (rows, self.outputs)
            _scale_back(sums, steps, self._steps, out, self.outputs, out)
        return out


def rounded_matrix(weights: Array, bias: Array | None = None) -> Matrix | RoundedMatrix:
    """The few small products of other sizes stay in float32."""
    return (Matrix if any(size % 32 for size in weights.shape) else RoundedMatrix)(weights, bias)
