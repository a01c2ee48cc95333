"""Kaldi's log-mel filterbank, with the settings of lhotse's `Fbank`."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.manifests import num_frames
from khumbu.models.device import Device
from khumbu.table.extractor import Converted, Extractor

_FLOOR = np.finfo(np.float32).eps
_FRAMES_A_PIECE = 500

# Stretches of samples, each a whole number of frames long, to their mel energies.
Energies = Callable[[list[Floats]], list[Floats]]


class MelEnergies(Extractor):
    """Each frame less its mean, pre-emphasised and windowed; then its power spectrum, through the filters."""

    def __init__(
        self, rate: int, hop: int, preemphasis: float, window: Floats, filters: Floats, device: Device
    ) -> None:
        self.sampling_rate, self._hop, self.device = rate, hop, device
        self.min_samples = self._width = len(window)
        self._energies = (_compiled if device.tuned else _in_torch)(
            np.float32(preemphasis), window, filters, hop, device
        )
        self.batch_seconds = math.inf if device.is_gpu else 0

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        for piece in in_pieces(self._mirrored(blocks), _FRAMES_A_PIECE * self._hop, self._width - self._hop):
            yield self._energies([piece])[0]

    def batch(self, waves: list[Floats]) -> list[Array]:
        return self._energies([np.concatenate(list(self._mirrored([wave]))) for wave in waves])

    def _mirrored(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """The samples, mirrored at both ends to fill exactly the frames that lhotse expects."""
        blocks, first = iter(blocks), np.zeros(0, np.float32)
        while len(first) < self._width:
            first = np.concatenate([first, next(blocks)]) if len(first) else next(blocks)
        left = (self._width - self._hop) // 2
        yield first[:left][::-1]
        length, tail = 0, first[:0]
        for block in itertools.chain([first], blocks):
            length, tail = length + len(block), np.concatenate([tail, block[-self._width :]])[-self._width :]
            yield block
        right = (num_frames(length, self._hop) - 1) * self._hop + self._width - left - length
        yield tail[::-1][: max(0, right)]


class Fbank(Converted):
    """Stage 4's features, for models that compute their own."""

    def __init__(
        self, num_mel_bins: int = 80, sampling_rate: int = 16000, hop: int = 160, device: Device | None = None
    ) -> None:
        window = povey_window(round(0.025 * sampling_rate))
        filters = mel_filters(num_mel_bins, 20, sampling_rate / 2 - 400, len(window), sampling_rate)
        super().__init__(MelEnergies(sampling_rate, hop, 0.97, window, filters, device or Device.cpu()), floored_log)


def povey_window(width: int) -> Floats:
    window: Floats = (np.hanning(width) ** 0.85).astype(np.float32)
    return window


def floored_log(energies: Floats) -> Floats:
    logarithms: Floats = np.log(np.maximum(energies, _FLOOR, out=energies), out=energies)
    return logarithms


def mel_filters(bins: int, low_hz: float, high_hz: float, width: int, sampling_rate: int) -> Floats:
    """[bins, frequencies]: triangles that are straight on the mel scale, for frames of that width."""
    fft_size = 1 << (width - 1).bit_length()

    def mel(hertz: Array) -> Array:
        return 1127 * np.log1p(hertz / 700)

    low, high = mel(np.array([low_hz, high_hz]))
    centres, spacing = np.linspace(low, high, bins + 2, retstep=True)
    distance = np.abs(mel(np.fft.rfftfreq(fft_size, 1 / sampling_rate)) - centres[1:-1, None])
    filters: Floats = np.maximum(0, 1 - distance / spacing).astype(np.float32)
    return filters


def _compiled(preemphasis: np.float32, window: Floats, filters: Floats, hop: int, device: Device) -> Energies:
    from khumbu.kernels.spectra import mel_energies

    points = filters.shape[1] - 1  # of the complex FFT, which takes samples in pairs
    reversed_bits = np.arange(points).reshape([2] * (points.bit_length() - 1)).T.ravel()
    order = (2 * reversed_bits[:, None] + [0, 1]).ravel()
    angles = np.pi * np.arange(points) / points
    turns = np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)
    # As in Kaldi, there is no power at Nyquist's frequency, to which rounding can give the last filter a weight.
    weighted = map(np.flatnonzero, filters[:, :points])
    bands = np.array([(used[0], used[-1] + 1) if len(used) else (0, 0) for used in weighted])

    def energies(samples: Floats) -> Floats:
        out = np.empty(((len(samples) - len(window)) // hop + 1, len(filters)), np.float32)
        mel_energies(
            np.ascontiguousarray(samples, np.float32), hop, window, preemphasis, order, turns, bands, filters, out
        )
        return out

    return lambda stretches: list(map(energies, stretches))


def _in_torch(preemphasis: np.float32, window: Floats, filters: Floats, hop: int, device: Device) -> Energies:
    import torch

    from khumbu.models.products import Products, in_tiles

    # The window starts at zero, so the first sample, which has no predecessor, can be left out.
    taper, weights = (torch.tensor(array, device=device.name) for array in (window[1:], filters.T))
    tile_rows = Products(device).tile_rows

    def of_frames(frames: torch.Tensor) -> torch.Tensor:
        frames = frames - frames.mean(1, keepdim=True)
        frames = (frames[:, 1:] - float(preemphasis) * frames[:, :-1]) * taper
        spectra = torch.fft.rfft(frames, 2 * (len(weights) - 1))
        powers: torch.Tensor = spectra.real.square() + spectra.imag.square()
        return powers @ weights

    def energies(stretches: list[Floats]) -> list[Floats]:
        samples = torch.tensor(np.concatenate(stretches), dtype=torch.float32, device=device.name)
        frames = [each.unfold(0, len(window), hop) for each in samples.split(list(map(len, stretches)))]
        result = in_tiles(of_frames, tile_rows, torch.cat(frames)).cpu()
        return [each.numpy() for each in result.split(list(map(len, frames)))]

    return energies
