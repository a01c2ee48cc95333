"""EnCodec's decoder, for listening to codes. It is causal too, so long audio goes in pieces."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu.arrays import Array, Floats
from khumbu.codecs.configs import read_encodec_config
from khumbu.codecs.weights import encodec_weights

_Layer = Callable[[Tensor], Tensor]  # over [channels, time]
_FRAMES_A_PIECE = 750
_CONTEXT_FRAMES = 16  # more than the convolutions reach back


class EncodecDecoder:
    def __init__(self, model: Path) -> None:
        self.config, self._weights = read_encodec_config(model), encodec_weights(model)
        modules = (f"decoder.layers.{number}" for number in itertools.count())
        self._first = self._conv(next(modules))
        self._lstm = self._recurrent(next(modules))
        self._rest: list[_Layer] = []
        for stride in self.config.upsampling_ratios:
            next(modules)
            self._rest += [F.elu, self._upsampling(next(modules), stride)]
            for depth in range(self.config.num_residual_layers):
                self._rest.append(self._residual(next(modules), self.config.dilation_growth_rate**depth))
        next(modules)
        self._rest += [F.elu, self._conv(next(modules))]

    def __call__(self, codes: Array) -> Iterator[Floats]:
        """The samples of [frames, codebooks], in pieces."""
        books = [torch.tensor(self._weights[f"quantizer.layers.{k}.codebook.embed"]) for k in range(codes.shape[1])]
        state, before = None, torch.zeros(self._lstm.hidden_size, 0)
        for first in range(0, len(codes), _FRAMES_A_PIECE):
            context = min(first, _CONTEXT_FRAMES)
            piece = torch.tensor(codes[first - context : first + _FRAMES_A_PIECE]).long()
            x = self._first(torch.stack([book[own] for book, own in zip(books, piece.T, strict=True)]).sum(0).T)
            y, state = self._lstm(x[:, context:].T, state)
            x = torch.cat([before, x[:, context:] + y.T], 1)
            before = x[:, -_CONTEXT_FRAMES:]
            for layer in self._rest:
                x = layer(x)
            yield x[0, context * self.config.hop :].numpy()

    def _parameters(self, module: str) -> tuple[Tensor, Tensor]:
        return torch.tensor(self._weights.kernel(f"{module}.conv")), torch.tensor(self._weights[f"{module}.conv.bias"])

    def _conv(self, module: str, dilation: int = 1) -> _Layer:
        kernel, bias = self._parameters(module)
        history = (kernel.shape[2] - 1) * dilation

        def conv(x: Tensor) -> Tensor:
            extra = max(0, history + 1 - x.shape[1])  # an input too short to reflect is lengthened first
            padded = F.pad(F.pad(x, (0, extra)), (history, 0), "reflect")
            return F.conv1d(padded, kernel, bias, dilation=dilation)[:, : x.shape[1]]

        return conv

    def _upsampling(self, module: str, stride: int) -> _Layer:
        kernel, bias = self._parameters(module)
        return lambda x: F.conv_transpose1d(x, kernel, bias, stride)[:, : stride * x.shape[1]]

    def _residual(self, module: str, dilation: int) -> _Layer:
        narrow, widen = self._conv(f"{module}.block.1", dilation), self._conv(f"{module}.block.3")
        shortcut = self._conv(f"{module}.shortcut") if f"{module}.shortcut.conv.bias" in self._weights else None
        return lambda x: (shortcut(x) if shortcut else x) + widen(F.elu(narrow(F.elu(x))))

    def _recurrent(self, module: str) -> torch.nn.LSTM:
        width = self._weights[f"{module}.lstm.weight_hh_l0"].shape[1]
        lstm = torch.nn.LSTM(width, width, self.config.num_lstm_layers).requires_grad_(False)
        lstm.load_state_dict({name: torch.tensor(self._weights[f"{module}.lstm.{name}"]) for name in lstm.state_dict()})
        return lstm
