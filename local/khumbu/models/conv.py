"""One-dimensional convolution over [time, channels], as plain matrix products."""

import torch
from torch import Tensor

# Below this many inputs a tap, copying the windows into one product beats several thin products.
_THIN_TAP = 16


class Conv:
    """An unpadded convolution. With channels last, a stride's worth of frames is one matrix row."""

    def __init__(self, kernel: Tensor, bias: Tensor | None, stride: int = 1) -> None:
        self.outputs, self.inputs, self.width = kernel.shape
        self.stride, self.bias = stride, bias
        self.matrix = kernel.permute(2, 1, 0).reshape(-1, self.outputs).contiguous()

    def windows(self, x: Tensor) -> Tensor:
        """A view with the inputs of each output frame as a row."""
        frames = (len(x) - self.width) // self.stride + 1
        return x.contiguous().as_strided((frames, self.width * self.inputs), (self.stride * self.inputs, 1))

    def __call__(self, x: Tensor) -> Tensor:
        windows = self.windows(x)
        # Rows overlap, which BLAS cannot take; column ranges one stride wide do not.
        tap = self.stride * self.inputs
        if tap < _THIN_TAP:
            tap, windows = len(self.matrix), windows.contiguous()
        first = windows[:, :tap], self.matrix[:tap]
        y = torch.mm(*first) if self.bias is None else torch.addmm(self.bias, *first)
        for start in range(tap, len(self.matrix), tap):
            y.addmm_(windows[:, start : start + tap], self.matrix[start : start + tap])
        return y
