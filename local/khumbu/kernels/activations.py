"""The networks' functions of single values, right to float32's last digit or two."""

import math

import numpy as np

from khumbu.arrays import Array
from khumbu.kernels.compiling import inlined, kernel
from khumbu.kernels.simd import LANES, fma, load, lowest, minimum, power_of_two, splat, total

_ZERO, _HALF, _ONE, _TWO = map(np.float32, (0, 0.5, 1, 2))
_FLOOR, _LOG2_E, _MINUS_LN_2 = map(np.float32, (-30, 1 / math.log(2), -math.log(2)))
_ROUNDER = np.float32(1.5 * 2**23 + 127)  # adding it leaves a whole number, plus 127, in the last bits
_SERIES = tuple(np.float32(1 / math.factorial(n)) for n in range(2, 7))
# The logarithm of the normal distribution's tail, as a polynomial fitted up to _FAR for the least error of GELU.
_TAIL = tuple(
    map(np.float32, (-0.693146732, -0.797907148, -0.31813367, -0.03684152, 0.005487185, -4.9941035e-4, 1.9175581e-5))
)
_FAR = np.float32(6)


@inlined
def _exp_less(x: np.float32, less: np.float32) -> np.float32:
    """exp(x) - less, for x up to 0. With x = n ln 2 + r, a short series in r does; libm is not vectorised."""
    x = x if x > _FLOOR else _FLOOR
    biased = fma(x, _LOG2_E, _ROUNDER)
    r = fma(biased - _ROUNDER, _MINUS_LN_2, x)
    series = fma(fma(fma(fma(_SERIES[4], r, _SERIES[3]), r, _SERIES[2]), r, _SERIES[1]), r, _SERIES[0])
    scale = power_of_two(biased)
    result: np.float32 = fma(scale, fma(series, r * r, r), scale - less)
    return result


@inlined
def _tanh(x: np.float32) -> np.float32:
    e = _exp_less(-_TWO * abs(x), _ONE)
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
        negative = _exp_less(value, _ONE)
        out[i] = value if value > _ZERO else negative


@kernel
def gelu(x: Array) -> None:
    """In place, and flat."""
    for i in range(len(x)):
        value = x[i]
        size = abs(value) if abs(value) < _FAR else _FAR
        upper = fma(fma(fma(_TAIL[6], size, _TAIL[5]), size, _TAIL[4]), size, _TAIL[3])
        tail = _exp_less(fma(fma(fma(upper, size, _TAIL[2]), size, _TAIL[1]), size, _TAIL[0]), _ZERO)
        x[i] = fma(-size, tail, _ZERO if value < _ZERO else value)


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


@kernel
def exponentiate(scores: Array, count: int, totals: Array) -> None:
    """The softmax of each row's first `count`, but for the division by its total. Rows are whole vectors long."""
    zero = splat(_ZERO, LANES)
    for place in range(len(scores)):
        row = scores[place]
        row[count:] = -np.inf
        negated, sums = zero - load(row, 0, LANES), zero
        for i in range(0, len(row), LANES):
            negated = minimum(negated, zero - load(row, i, LANES))
        shift = lowest(negated)
        for i in range(len(row)):
            row[i] = _exp_less(row[i] + shift, _ZERO)
        for i in range(0, len(row), LANES):
            sums = sums + load(row, i, LANES)
        totals[place] = total(sums)
