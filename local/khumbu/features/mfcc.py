"""Kaldi's MFCCs."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.fft
import scipy.ndimage

from khumbu.arrays import Array, Floats
from khumbu.features.fbank import Fbank
from khumbu.table.extractor import Extractor

_MEL_BINS, _CEPSTRA, _LIFTER = 23, 13, 22
_SLOPE = np.arange(-2, 3) / 10


class Mfcc(Extractor):
    """13 cepstra with their first and second differences, at 100 Hz."""

    def __init__(self) -> None:
        self._fbank = Fbank(_MEL_BINS)
        self.sampling_rate, self.min_samples = self._fbank.sampling_rate, self._fbank.min_samples

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        cepstra = [scipy.fft.dct(piece, norm="ortho")[:, :_CEPSTRA].copy() for piece in self._fbank.stream(blocks)]
        parts = [np.concatenate(cepstra) * (1 + _LIFTER / 2 * np.sin(np.pi * np.arange(_CEPSTRA, dtype="f") / _LIFTER))]
        for _ in range(2):
            parts.append(scipy.ndimage.correlate1d(parts[-1], _SLOPE, axis=0, mode="nearest"))
        yield np.hstack(parts)
