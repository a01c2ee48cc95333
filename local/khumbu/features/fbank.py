"""Kaldi's log-mel filterbank, with the settings of lhotse's `Fbank`."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.engine.job import Job
from khumbu.features.extraction import Extractor, extract_to_archive
from khumbu.features.fbank_stage import HOP, SAMPLING_RATE
from khumbu.manifests import num_frames
from khumbu.storage.archives import LilcomChunkyArchive, LilcomHdf5Archive

_WINDOW_SECONDS = 0.025
_PREEMPHASIS = np.float32(0.97)
_LOW_HZ, _BELOW_NYQUIST_HZ = 20.0, 400.0
_FRAMES_A_PIECE = 125  # a piece's spectra stay in the cache


class Fbank(Extractor):
    def __init__(self, num_mel_bins: int = 80, sampling_rate: int = SAMPLING_RATE, hop: int = HOP) -> None:
        self.sampling_rate, self._hop = sampling_rate, hop
        self.min_samples = self._width = round(_WINDOW_SECONDS * sampling_rate)
        self._fft_size = 1 << (self._width - 1).bit_length()
        # Povey's window. It starts at zero, so the first sample, which has no predecessor, is left out.
        self._window = (np.hanning(self._width)[1:] ** 0.85).astype(np.float32)
        self._filters = _mel_filters(num_mel_bins, self._fft_size, sampling_rate)

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        padded = np.zeros((_FRAMES_A_PIECE, self._fft_size), np.float32)
        for piece in in_pieces(self._mirrored(blocks), _FRAMES_A_PIECE * self._hop, self._width - self._hop):
            means = sliding_window_view(piece, self._width)[:: self._hop].mean(1, keepdims=True)
            # Pre-emphasis is linear, so it is done once for all frames, and their means removed after.
            emphasised = sliding_window_view(piece[1:] - _PREEMPHASIS * piece[:-1], self._width - 1)[:: self._hop]
            frames = padded[: len(means), 1 : self._width]
            np.subtract(emphasised, (1 - _PREEMPHASIS) * means, out=frames)
            frames *= self._window
            spectrum = scipy.fft.rfft(padded[: len(means)])
            energies = (np.square(spectrum.real) + np.square(spectrum.imag)) @ self._filters
            yield np.log(np.maximum(energies, np.finfo(np.float32).eps, out=energies), out=energies)

    def _mirrored(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """The samples, mirrored at both ends to fill exactly the frames that lhotse expects."""
        pieces = in_pieces(blocks, 1 << 18)
        first = next(pieces)
        left = (self._width - self._hop) // 2
        yield first[:left][::-1]
        length, tail = 0, first[:0]
        for piece in itertools.chain([first], pieces):
            length, tail = length + len(piece), np.concatenate([tail, piece[-self._width :]])[-self._width :]
            yield piece
        right = (num_frames(length, self._hop) - 1) * self._hop + self._width - left - length
        yield tail[::-1][: max(0, right)]


def _mel_filters(bins: int, fft_size: int, sampling_rate: int) -> Floats:
    """[frequencies, bins]: triangles that are straight on the mel scale."""

    def mel(hertz: Array) -> Array:
        return 1127 * np.log1p(hertz / 700)

    low, high = mel(np.array([_LOW_HZ, sampling_rate / 2 - _BELOW_NYQUIST_HZ]))
    centres, spacing = np.linspace(low, high, bins + 2, retstep=True)
    distance = np.abs(mel(np.fft.rfftfreq(fft_size, 1 / sampling_rate))[:, None] - centres[1:-1])
    filters: Floats = np.maximum(0, 1 - distance / spacing).astype(np.float32)
    return filters


_fbank = cache(Fbank)


def compute_fbank(job: Job) -> None:
    archive = LilcomHdf5Archive if job.settings["storage_type"] == "lilcom_hdf5" else LilcomChunkyArchive
    extract_to_archive(job, _fbank(job.settings["num_mel_bins"]), archive)
