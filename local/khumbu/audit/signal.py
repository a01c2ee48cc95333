"""What the samples alone tell: silence, clipping, and a fingerprint that survives a change of gain, rate or codec."""

import numpy as np

from khumbu.arrays import Floats
from khumbu.scores.signal import PIECE_SECONDS, SILENT_POWER, samples_at_peak

RATE = 16000
PIECE = PIECE_SECONDS * RATE
_FRAME = RATE // 50
_MOSTLY, _CLIPPED_SHARE = 0.9, 0.005
_STRETCHES = 129
_LAG = 4  # the difference over it passes the band around 2 kHz, which telephone audio still has
FINGERPRINT_BITS = 2 * (_STRETCHES - 1)


class Signal:
    """Takes a clip in pieces of `PIECE` samples."""

    def __init__(self, length: int) -> None:
        self._length, self._position = length, 0
        self._silent = self._at_peak = 0
        self._energies = np.zeros((2, _STRETCHES))

    def add(self, piece: Floats) -> None:
        powers, starts = np.square(piece), np.arange(0, len(piece), _FRAME)
        sizes = np.diff(starts, append=len(piece))
        self._silent += int(sizes[np.add.reduceat(powers, starts) < SILENT_POWER * sizes].sum())
        self._at_peak += samples_at_peak(piece)
        stretch = (self._position + np.arange(len(piece))) * _STRETCHES // self._length
        for energies, band in zip(self._energies, (powers, np.square(piece - np.roll(piece, _LAG))), strict=True):
            energies += np.bincount(stretch, band, _STRETCHES)
        self._position += len(piece)

    @property
    def flags(self) -> list[str]:
        if self._silent > _MOSTLY * self._length:
            return ["silence"]
        return ["clipping"] if self._at_peak > _CLIPPED_SHARE * self._length else []

    @property
    def fingerprint(self) -> str:
        """Whether the energy rises from each stretch to the next, in two bands. Empty where too little is heard."""
        if np.count_nonzero(self._energies[0] > SILENT_POWER * self._length / _STRETCHES) < _STRETCHES / 3:
            return ""
        return np.packbits(np.diff(self._energies) > 0).tobytes().hex()
