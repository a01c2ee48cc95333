"""A wide grouped convolution as products of spectra, which at 128 taps takes a sixteenth of the multiplications."""

import torch
import torch.nn.functional as F
from torch import Tensor


class SpectralConvolution:
    """Unpadded, from [frames, channels] to the same, in float32. The rounding depends on all of the input."""

    def __init__(self, kernel: Tensor, bias: Tensor | None, groups: int) -> None:
        _, self._inputs, self._width = kernel.shape
        self._bias, self._size = bias, 2 * self._width
        spectra = torch.fft.rfft(kernel, self._size).conj_physical_().unflatten(0, (groups, -1))
        self._weights = spectra.permute(3, 0, 2, 1).flatten(0, 1).contiguous()  # [frequencies * groups, in, out]

    def __call__(self, x: Tensor) -> Tensor:
        frames, step = len(x) - self._width + 1, self._size - self._width + 1
        blocks = F.pad(x, (0, 0, 0, -frames % step)).unfold(0, self._size, step)
        spectra = torch.fft.rfft(blocks).permute(2, 1, 0).reshape(-1, self._inputs, len(blocks))
        products = torch.bmm(spectra.transpose(1, 2).contiguous(), self._weights)
        by_block = products.transpose(0, 1).reshape(len(blocks), self._width + 1, -1)
        y: Tensor = torch.fft.irfft(by_block, self._size, 1)[:, :step].flatten(0, 1)[:frames]
        return y if self._bias is None else y + self._bias
