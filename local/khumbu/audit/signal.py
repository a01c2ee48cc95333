"""What the samples alone tell: silence and clipping."""

import numpy as np

from khumbu.arrays import Floats
from khumbu.scores.signal import PIECE_SECONDS, SILENT_POWER, samples_at_peak

RATE = 16000
PIECE = PIECE_SECONDS * RATE
_FRAME = RATE // 50
_MOSTLY, _CLIPPED_SHARE = 0.9, 0.005


class Signal:
    """Takes a clip in pieces of `PIECE` samples."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._silent = self._at_peak = 0

    def add(self, piece: Floats) -> None:
        powers, starts = np.square(piece), np.arange(0, len(piece), _FRAME)
        sizes = np.diff(starts, append=len(piece))
        self._silent += int(sizes[np.add.reduceat(powers, starts) < SILENT_POWER * sizes].sum())
        self._at_peak += samples_at_peak(piece)

    @property
    def flags(self) -> list[str]:
        if self._silent > _MOSTLY * self._length:
            return ["silence"]
        return ["clipping"] if self._at_peak > _CLIPPED_SHARE * self._length else []
