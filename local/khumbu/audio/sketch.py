"""What is kept of a recording so that a stretch of it can be found in others, in about 600 bytes a second.

Its spectral peaks say where to look. The signs of its whitened samples then tell a copy from a second take of the same
words, since only a copy is in phase with its original, whatever codec, noise or reverberation it has been through.
"""

from typing import IO, NamedTuple

import numpy as np
import xxhash

from khumbu.arrays import Array, Floats

RATE, SIGN_RATE = 8000, 4000
PEAK = np.dtype([("sign", "<u4"), ("hertz", "<f2"), ("level", "<f2")])  # its time is the number of a sign
_WINDOW, _HOP = 1024, 256
_LOW, _HIGH = 24, 240  # the bins from 190 to 1,900 Hz, which telephones and codecs keep
_FRAMES_AROUND, _BINS_AROUND, _FRAMES_HEARD, _FAINT = 3, 8, 8, 0.03
_BODY, _MARGIN = 1024 * _HOP, 12 * _HOP
_TAPER = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)
_TILT = np.sqrt(np.arange(_LOW, _HIGH, dtype=np.float32))


class Place(NamedTuple):
    """Of a sketch in its file."""

    offset: int
    words: int
    peaks: int

    @property
    def seconds(self) -> float:
        return 64 * self.words / SIGN_RATE


class Sketch(NamedTuple):
    signs: Array  # in words of 64 bits, the earliest lowest
    peaks: Array

    @staticmethod
    def read(file: IO[bytes], place: Place) -> "Sketch":
        file.seek(place.offset)
        signs = np.frombuffer(file.read(8 * place.words), "<u8")
        return Sketch(signs, np.frombuffer(file.read(PEAK.itemsize * place.peaks), PEAK))

    def write(self, file: IO[bytes]) -> Place:
        place = Place(file.tell(), len(self.signs), len(self.peaks))
        file.write(self.signs.tobytes() + self.peaks.tobytes())
        return place


class Sketcher:
    """Takes a recording's samples at `RATE`, block by block."""

    def __init__(self) -> None:
        self._held: Floats = np.zeros(_MARGIN, np.float32)
        self._signs, self._peaks, self._heard = bytearray(), bytearray(), xxhash.xxh3_64()

    def add(self, block: Floats) -> None:
        self._held = np.concatenate([self._held, block])
        while len(self._held) >= _BODY + 2 * _MARGIN:
            self._sketch(self._held[: _BODY + 2 * _MARGIN])
            self._held = self._held[_BODY:]

    def finish(self) -> Sketch:
        self._sketch(np.pad(self._held, (0, -len(self._held) % _HOP + _MARGIN)))
        return Sketch(np.frombuffer(self._signs, "<u8"), np.frombuffer(self._peaks, PEAK))

    def _sketch(self, samples: Floats) -> None:
        """Of all but the margins."""
        import scipy.fft  # takes a third of a second, and a published corpus is never sketched

        frames = np.lib.stride_tricks.sliding_window_view(samples, _WINDOW)[::_HOP]
        spectra = scipy.fft.rfft(frames * _TAPER)[:, : _WINDOW // 4 + 1]
        sizes = np.abs(spectra[:, _LOW:_HIGH])
        first, end = _MARGIN // 2, (len(samples) - _MARGIN) // 2

        peaks = _peaks(sizes * _TILT)
        peaks = peaks[(peaks["sign"] >= first) & (peaks["sign"] < end)]
        peaks["sign"] = peaks["sign"] - first + 8 * len(self._signs)
        self._peaks += peaks.tobytes()

        spectra[:, :_LOW] = spectra[:, _HIGH:] = 0
        spectra[:, _LOW:_HIGH] *= 1 / (sizes + 0.1 * sizes.mean(1, keepdims=True) + 1e-9)
        white = _overlapped(scipy.fft.irfft(spectra) * _TAPER[::2])[first:end]
        is_positive = white > 0
        # Digital silence gets signs by chance, or it would be in phase with all other silence.
        self._heard.update(samples[::7].tobytes())
        if (is_silent := np.abs(white) < 1e-7).any():
            is_positive[is_silent] = np.random.default_rng(self._heard.intdigest()).random(is_silent.sum()) < 0.5
        self._signs += np.packbits(is_positive, bitorder="little").tobytes()


def _overlapped(frames: Array) -> Array:
    quarters = frames.reshape(len(frames), 4, -1)
    samples = np.zeros((len(frames) + 3, quarters.shape[2]), np.float32)
    for quarter in range(4):
        samples[quarter : quarter + len(frames)] += quarters[:, quarter]
    return samples.ravel()


def _peaks(sizes: Array) -> Array:
    """The points that top their neighbourhood, and are not faint beside what is heard around them."""
    highest = _highest_within(_highest_within(sizes, _FRAMES_AROUND).T, _BINS_AROUND).T
    least = np.maximum(_FAINT * _highest_within(sizes.max(1), _FRAMES_HEARD), 1e-4)
    frame, column = np.nonzero(((sizes == highest) & (sizes > least[:, None]))[1:-1, 1:-1])
    frame, column = frame + 1, column + 1

    def level(later: int, higher: int) -> Array:
        return np.log(sizes[frame + later, column + higher] + 1e-9)

    def top(before: Array, after: Array) -> Array:
        """That of a parabola through the peak and these two."""
        offset: Array = 0.5 * (after - before) / (2 * own - before - after + 1e-6)
        return offset

    own, peaks = level(0, 0), np.empty(len(frame), PEAK)
    peaks["sign"] = ((frame + top(level(-1, 0), level(1, 0))) * _HOP + _WINDOW / 2) / 2
    peaks["hertz"] = (_LOW + column + top(level(0, -1), level(0, 1))) * RATE / _WINDOW
    peaks["level"] = own
    return peaks[np.argsort(peaks["sign"], kind="stable")]


def _highest_within(values: Array, reach: int) -> Array:
    """Along the first axis, doubling the reach with each pass."""
    done = 0
    while step := min(done + 1, reach - done):
        wider = values.copy(order="K")
        np.maximum(wider[step:], values[:-step], out=wider[step:])
        np.maximum(wider[:-step], values[step:], out=wider[:-step])
        values, done = wider, done + step
    return values
