"""EnCodec's functions of single values, right to float32's last digit or two."""

import math

import numpy as np

from khumbu.arrays import Array
from khumbu.kernels.compiling import inlined, kernel
from khumbu.kernels.simd import fma, power_of_two

_ZERO, _HALF, _ONE, _TWO = map(np.float32, (0, 0.5, 1, 2))
_FLOOR, _LOG2_E, _MINUS_LN_2 = map(np.float32, (-30, 1 / math.log(2), -math.log(2)))
_ROUNDER = np.float32(1.5 * 2**23 + 127)  # adding it leaves a whole number, plus 127, in the last bits
_SERIES = tuple(np.float32(1 / math.factorial(n)) for n in range(2, 7))


@inlined
def _expm1(x: np.float32) -> np.float32:
    """For x up to 0. With x = n ln 2 + r, a short series in r does; libm's would not be vectorised."""
    x = x if x > _FLOOR else _FLOOR
    biased = fma(x, _LOG2_E, _ROUNDER)
    r = fma(biased - _ROUNDER, _MINUS_LN_2, x)
    series = fma(fma(fma(fma(_SERIES[4], r, _SERIES[3]), r, _SERIES[2]), r, _SERIES[1]), r, _SERIES[0])
    scale = power_of_two(biased)
    result: np.float32 = fma(scale, fma(series, r * r, r), scale - _ONE)
    return result


@inlined
def _tanh(x: np.float32) -> np.float32:
    e = _expm1(-_TWO * abs(x))
    size = -e / (e + _TWO)
    return size if x > _ZERO else -size


@inlined
def _sigmoid(x: np.float32) -> np.float32:
    return _HALF + _HALF * _tanh(_HALF * x)


@kernel
def elu(x: Array, out: Array) -> None:
    """Both are flat."""
    for i in range(len(x)):
        value = x[i]
        negative = _expm1(value)
        out[i] = value if value > _ZERO else negative


@kernel
def lstm_step(gates: Array, cells: Array, hidden: Array) -> None:
    """`gates` has a row for each clip, in torch's order: input, forget, candidate, output."""
    width = cells.shape[1]
    for clip in range(len(gates)):
        entry, keep = gates[clip, :width], gates[clip, width:]
        candidate, leave = gates[clip, 2 * width :], gates[clip, 3 * width :]
        cell, output = cells[clip], hidden[clip]
        for i in range(width):
            cell[i] = _sigmoid(keep[i]) * cell[i] + _sigmoid(entry[i]) * _tanh(candidate[i])
        for i in range(width):
            output[i] = _sigmoid(leave[i]) * _tanh(cell[i])
