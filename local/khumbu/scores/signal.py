"""What the samples alone tell."""

from functools import cache
from typing import Any

import numpy as np

from khumbu.arrays import Floats

SILENT_POWER = 1e-6  # -60 dBFS
PIECE_SECONDS = 10
_NEAR_PEAK = 0.97
_FRAME_SECONDS, _QUIETEST_SHARE, _MOST_DECIBELS = 0.02, 0.1, 100.0
_SPECTRUM_SECONDS, _UNDER_THE_PEAK, _FRAMES_AT_ONCE = 0.032, 60, 2000
_GATE, _BLOCK_SECONDS = -70.0, 0.4  # of ITU-R BS.1770


def samples_at_peak(piece: Floats) -> int:
    """The peak is the piece's own, so that clipping shows after the gain was turned down."""
    powers = np.square(piece)
    peak = min(1.0, float(powers.max()))
    return int(np.count_nonzero(powers >= _NEAR_PEAK**2 * peak)) if peak > 100 * SILENT_POWER else 0


def clipped_share(samples: Floats, rate: int) -> float:
    pieces = np.split(samples, range(PIECE_SECONDS * rate, len(samples), PIECE_SECONDS * rate))
    return sum(map(samples_at_peak, pieces)) / len(samples)


def signal_to_noise(samples: Floats, rate: int) -> float:
    """The quietest tenth of the frames is taken for the noise, apart from any padding with zeros."""
    powers = np.sort(_frames(samples, round(_FRAME_SECONDS * rate)).var(1))
    if not len(powers := powers[powers > 0]):
        return -_MOST_DECIBELS
    noise = float(powers[: max(1, round(_QUIETEST_SHARE * len(powers)))].mean())
    ratio = max(float(powers.mean()) / noise - 1, 10 ** (-_MOST_DECIBELS / 10))
    return min(_MOST_DECIBELS, 10 * float(np.log10(ratio)))


def highest_frequency(samples: Floats, rate: int) -> float:
    """At which the mean spectrum is within 60 dB of its peak."""
    frames = _frames(samples, size := 2 * round(_SPECTRUM_SECONDS * rate / 2))
    window, spectrum = np.kaiser(size, 12).astype(np.float32), np.zeros(size // 2 + 1)
    for some in np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE)):
        spectrum += np.square(np.abs(np.fft.rfft((some - some.mean(1, keepdims=True)) * window))).sum(0)
    return float(np.flatnonzero(spectrum > spectrum.max() * 10 ** (-_UNDER_THE_PEAK / 10)).max(initial=0) * rate / size)


def integrated_loudness(samples: Floats, rate: int) -> float:
    """A clip that is shorter than the standard's block is repeated, and silence has the level of its gate."""
    least = int(_BLOCK_SECONDS * rate) + 1
    return max(
        _GATE, float(_meter(rate).integrated_loudness(samples if len(samples) >= least else np.resize(samples, least)))
    )


@cache
def _meter(rate: int) -> Any:
    import pyloudnorm

    return pyloudnorm.Meter(rate)


def _frames(samples: Floats, size: int) -> Floats:
    return np.resize(samples, (max(1, len(samples) // size), size))
