"""The codecs' arithmetic in plain torch, with a whole batch in each call."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu.arrays import Array, Floats
from khumbu.codecs.arithmetic import Carry, Layer, LstmWeights
from khumbu.models.device import Device
from khumbu.models.products import as_dense, windows


class TorchArithmetic:
    cached_frames: int | None = None

    def __init__(self, device: Device) -> None:
        self._device = device.name
        self.frames_a_step = 375 if device.is_gpu else 30

    def _tensor(self, array: Floats) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=self._device)

    def signal(self, samples: Floats) -> Tensor:
        return self._tensor(samples)[:, None]

    def flipped(self, x: Tensor) -> Tensor:
        return x.flip(0)

    def joined(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts)

    def activated(self, parts: list[Tensor]) -> Tensor:
        return F.elu_(torch.cat(parts))

    def conv(self, kernel: Floats, bias: Floats | None, stride: int) -> Callable[[Tensor], Tensor]:
        weight, shift = as_dense(self._tensor(kernel)), None if bias is None else self._tensor(bias)
        return lambda x: F.linear(windows(x, kernel.shape[2], stride), weight, shift)

    def mixer(self, first: Floats, second: Floats | None, bias: Floats) -> Callable[[Tensor, Tensor], Tensor]:
        of_x, shift = self._tensor(first), self._tensor(bias)
        if second is None:
            return lambda x, y: F.linear(x, of_x, shift).add_(y)
        of_y = self._tensor(second)
        return lambda x, y: F.linear(x, of_x, shift).addmm_(y, of_y.T)

    def lstm(self, layers: list[LstmWeights]) -> Layer:
        width = layers[0].of_hidden.shape[1]
        lstm = torch.nn.LSTM(width, width, len(layers), device=self._device).requires_grad_(False).eval()
        for depth, layer in enumerate(layers):
            values = layer.of_input, layer.of_hidden, layer.bias, 0 * layer.bias
            for name, value in zip(("weight_ih", "weight_hh", "bias_ih", "bias_hh"), values, strict=True):
                lstm.get_parameter(f"{name}_l{depth}").copy_(self._tensor(value))
        at_rest = torch.zeros(2, len(layers), width, device=self._device)

        def run(pieces: list[Tensor], carries: list[Carry]) -> list[Tensor]:
            # A shorter piece ends its clip, so what the padding does to its state is never used.
            hidden, cells = torch.stack([carry.get(run, at_rest) for carry in carries], 2)
            y, state = lstm(torch.nn.utils.rnn.pad_sequence(pieces), (hidden, cells))
            for carry, own in zip(carries, torch.stack(state).unbind(2), strict=True):
                carry[run] = own
            return [y[: len(piece), clip] for clip, piece in enumerate(pieces)]

        return run

    def quantizer(self, codebooks: list[Floats]) -> Callable[[Tensor], Array]:
        tables = [(book, book.square().sum(1) / 2) for book in map(self._tensor, codebooks)]

        def quantize(residual: Tensor) -> Array:
            codes = []
            for codebook, half_norms in tables:
                codes.append(torch.addmm(half_norms, residual, codebook.T, alpha=-1).argmin(1))
                residual = residual - codebook[codes[-1]]
            return torch.stack(codes, 1).cpu().numpy()

        return quantize
