"""The magnitudes of a constant-Q transform: Hann windows, centred on every 320th sample, over zero padding.

A bin's window passes a narrow band, so after one FFT of the whole clip each bin needs only that band, folded to
the frame rate, and a short inverse FFT. That is far less work than correlating with windows of up to two seconds.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse

from khumbu.arrays import Array, Floats
from khumbu.pretrain.options import CQT_LOWEST_HZ, CQT_OCTAVES, HOP

_SIDE_LOBES = 12  # past them, a Hann window passes under -75 dB


def cqt(audio: Floats, rate: int, bins: int) -> Floats:
    """[clips, samples] to [clips, samples // 320 + 1, bins]."""
    longest = _windows(rate, bins)[1][0]
    needed = math.ceil((audio.shape[1] + longest / 2) / HOP) + 1
    step = 1 << max(0, needed.bit_length() - 3)  # few sizes, so that their filters can be kept
    frames = -(-needed // step) * step
    spectra = np.ascontiguousarray(scipy.fft.rfft(audio, frames * HOP).T)
    folded = (_filters(rate, bins, frames) @ spectra.view(np.float32)).view(np.complex64)
    responses = scipy.fft.ifft(folded.reshape(bins, frames, len(audio)), axis=1, overwrite_x=True)
    magnitudes: Floats = np.ascontiguousarray(np.abs(responses[:, : audio.shape[1] // HOP + 1]).T)
    return magnitudes


def _windows(rate: int, bins: int) -> tuple[Array, Array]:
    """Each bin's frequency, and its window's length."""
    per_octave = bins // CQT_OCTAVES
    hertz = CQT_LOWEST_HZ * 2 ** (np.arange(bins) / per_octave)
    return hertz, np.ceil(rate / hertz / (2 ** (1 / per_octave) - 1))


@lru_cache(maxsize=8)
def _filters(rate: int, bins: int, frames: int) -> Any:
    """[bins * frames, frequencies], sparse."""
    size, rows, columns, gains = frames * HOP, [], [], []
    for number, (hertz, length) in enumerate(zip(*_windows(rate, bins), strict=True)):
        centre, lobe = hertz * size / rate, size / length
        band = np.arange(
            max(0, math.ceil(centre - _SIDE_LOBES * lobe)), min(size // 2, int(centre + _SIDE_LOBES * lobe)) + 1
        )
        away = (band - centre) / lobe
        gains.append((np.sinc(away) + (np.sinc(away - 1) + np.sinc(away + 1)) / 2) * math.sqrt(length) / HOP)
        rows.append(number * frames + band % frames)
        columns.append(band)
    places = np.concatenate(rows, dtype=np.int32), np.concatenate(columns, dtype=np.int32)
    return scipy.sparse.csr_array((np.concatenate(gains, dtype=np.float32), places), (bins * frames, size // 2 + 1))
