"""Mel energies. Each lane of a vector is another frame, so the FFT needs no shuffles."""

import numpy as np

from khumbu.arrays import Array
from khumbu.kernels.compiling import inlined, kernel
from khumbu.kernels.simd import element, fma, load, splat, store

_FRAMES = 8  # with more, the FFT would outgrow the first-level cache


@inlined
def _window(
    columns: Array, first: int, places: Array, window: Array, emphasis: np.float32, order: Array, out: Array
) -> None:
    """Remove each frame's mean, pre-emphasise, and lay the samples out as complex values in bit-reversed order."""
    total = splat(np.float32(0), _FRAMES)
    for place in places:
        total = total + load(columns, place + first, _FRAMES)
    mean = total * splat(np.float32(1 / len(places)), _FRAMES)
    before = load(columns, first, _FRAMES) - mean
    for n in range(len(places)):
        now = load(columns, places[n] + first, _FRAMES) - mean
        store(out, order[n] * _FRAMES, fma(before, splat(-emphasis, _FRAMES), now) * splat(window[n], _FRAMES))
        before = now
    for n in range(len(places), len(order)):
        store(out, order[n] * _FRAMES, splat(np.float32(0), _FRAMES))


@inlined
def _transform(values: Array, turns: Array) -> None:
    """A complex FFT in place. `turns` holds cosine and sine for half a circle, in steps of the real FFT."""
    points, span = len(turns), 1
    while span < points:
        for j in range(span):
            turn = 2 * j * (points // span)
            cosine, sine = splat(element(turns, turn), _FRAMES), splat(element(turns, turn + 1), _FRAMES)
            for low in range(2 * j * _FRAMES, 2 * points * _FRAMES, 4 * span * _FRAMES):
                high = low + 2 * span * _FRAMES
                x, y = load(values, high, _FRAMES), load(values, high + _FRAMES, _FRAMES)
                real, imaginary = fma(x, cosine, y * sine), y * cosine - x * sine
                x, y = load(values, low, _FRAMES), load(values, low + _FRAMES, _FRAMES)
                store(values, low, x + real)
                store(values, low + _FRAMES, y + imaginary)
                store(values, high, x - real)
                store(values, high + _FRAMES, y - imaginary)
        span *= 2


@inlined
def _powers(values: Array, turns: Array, out: Array) -> None:
    """Four times the real signal's power spectrum, from the transform of its even and odd samples."""
    points = len(turns)
    for k in range(1, points // 2 + 1):
        a, b = load(values, 2 * k * _FRAMES, _FRAMES), load(values, (2 * k + 1) * _FRAMES, _FRAMES)
        mirror = 2 * (points - k) * _FRAMES
        c, d = load(values, mirror, _FRAMES), load(values, mirror + _FRAMES, _FRAMES)
        cosine, sine = splat(element(turns, 2 * k), _FRAMES), splat(element(turns, 2 * k + 1), _FRAMES)
        odd_real, odd_imaginary = fma(b + d, cosine, (c - a) * sine), (c - a) * cosine - (b + d) * sine
        real, imaginary = a + c + odd_real, b - d + odd_imaginary
        store(out, k * _FRAMES, fma(real, real, imaginary * imaginary))
        real, imaginary = a + c - odd_real, b - d - odd_imaginary
        store(out, (points - k) * _FRAMES, fma(real, real, imaginary * imaginary))


@kernel
def mel_energies(
    samples: Array,
    hop: int,
    window: Array,
    emphasis: np.float32,
    order: Array,
    turns: Array,
    bands: Array,
    filters: Array,
    out: Array,
) -> None:
    """Into `out`, [frames, bins]. Bin i weighs the frequencies from bands[i, 0] to before bands[i, 1] by filters[i]."""
    height = (len(samples) // hop + _FRAMES + 1) | 1
    columns = np.zeros((hop, height), np.float32)  # neighbours in a row are one hop apart
    for start in range(0, len(samples), hop):
        stretch, row = samples[start : start + hop], start // hop
        for n in range(len(stretch)):
            columns[n, row] = stretch[n]
    places = np.empty(len(window), np.int64)
    for n in range(len(window)):
        places[n] = n % hop * height + n // hop
    values, powers = np.empty((len(order), _FRAMES), np.float32), np.zeros((len(turns), _FRAMES), np.float32)
    energies = np.empty((len(bands), _FRAMES), np.float32)
    for first in range(0, len(out), _FRAMES):
        _window(columns, first, places, window, emphasis, order, values)
        _transform(values, turns)
        _powers(values, turns, powers)
        for band in range(len(bands)):
            total = splat(np.float32(0), _FRAMES)
            for k in range(bands[band, 0], bands[band, 1]):
                total = fma(load(powers, k * _FRAMES, _FRAMES), splat(filters[band, k], _FRAMES), total)
            store(energies, band * _FRAMES, total * splat(np.float32(0.25), _FRAMES))
        for frame in range(min(_FRAMES, len(out) - first)):
            for band in range(len(bands)):
                out[first + frame, band] = energies[band, frame]
