"""How a file's channels become one, with nothing cancelled and nothing clipped."""

from typing import NamedTuple

import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.files import BadAudio

_INVERTED = -0.5  # the correlation of two channels, below which their average loses three quarters of the sound
_LOSSY_OVERSHOOT = 2.0  # a codec rings past the peaks that it was given, and every player clips that
MOST_OVERSHOOT = 32.0  # 30 dB, as much as recorders that write floats allow
_INTEGER_SCALES = (2.0**15, 2.0**23, 2.0**31)
_DITHER = 2.0**-14  # from -1 to +1 in 16 bits


class Mix(NamedTuple):
    signs: Floats | None = None  # of each channel, where one is inverted
    gain: float = 1.0

    @property
    def repair(self) -> str | None:
        if self.gain != 1:
            return "float files with samples past ±1, scaled down"
        return None if self.signs is None else "files with an inverted channel, turned back"

    def __call__(self, samples: Floats) -> Floats:
        """From [samples, channels]."""
        if self.signs is not None:
            samples = samples * self.signs
        mono: Floats = (samples * np.float32(self.gain) if self.gain != 1 else samples).mean(1)
        return mono


class Levels:
    """Takes all of a file, as blocks of [samples, channels]."""

    def __init__(self, channels: int) -> None:
        self.length, self._peak, self._sounding, self._past_one = 0, 0.0, 0, 0
        self._sums, self._products = np.zeros(channels), np.zeros((channels, channels))

    def add(self, block: Floats) -> None:
        self.length += len(block)
        sizes = np.abs(block)
        self._peak = max(self._peak, float(sizes.max()))
        self._sounding += int(np.count_nonzero(block))
        self._past_one += int(np.count_nonzero(sizes >= 1))
        if block.shape[1] > 1:
            wide = block.astype(np.float64)
            self._sums += np.ones(len(wide)) @ wide
            self._products += wide.T @ wide

    def mix(self, is_lossy: bool) -> Mix:
        return Mix(self._signs(), self._gain(is_lossy))

    def _signs(self) -> Floats | None:
        """Each channel is held against the first that is not far quieter than the rest."""
        covariance = self._products - np.outer(self._sums, self._sums) / max(1, self.length)
        powers = covariance.diagonal().clip(0)
        first = int(np.argmax(powers >= 0.1 * powers.max()))
        inverted = covariance[first] < _INVERTED * np.sqrt(powers[first] * powers)
        inverted &= powers > 0.01 * powers.max()
        return np.where(inverted, -1, 1).astype(np.float32) if inverted.any() else None

    def _gain(self, is_lossy: bool) -> float:
        if self._peak <= (_LOSSY_OVERSHOOT if is_lossy else 1):
            return 1.0
        if self._peak <= MOST_OVERSHOOT:
            return 1 / self._peak
        if self._past_one < self._sounding / 2 or self._peak > _INTEGER_SCALES[-1] * _LOSSY_OVERSHOOT:
            raise BadAudio(
                f"its float samples reach {self._peak:.3g}, and are neither within ±1 nor at an integer's scale"
            )
        scale = next(scale for scale in _INTEGER_SCALES if self._peak <= scale * _LOSSY_OVERSHOOT)
        return 1 / max(scale, self._peak)


class Silence:
    """Whether all the samples that it is shown are one value, or dither around it."""

    def __init__(self) -> None:
        self._low, self._high = np.inf, -np.inf

    def __bool__(self) -> bool:
        return self._high - self._low <= _DITHER

    def add(self, block: Floats) -> Floats:
        if self and len(block):
            self._low, self._high = min(self._low, float(block.min())), max(self._high, float(block.max()))
        return block
