"""DeepSpeech2's layers, over [batch, time, values]. Padding never reaches a frame that is not padding."""

import warnings
from contextlib import ExitStack

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from khumbu import hardware

RELU_CAP = 24.0
_MOMENTUM, _EPSILON = 0.1, 1e-5


def valid_frames(lengths: Tensor, frames: int) -> Tensor:
    return torch.arange(frames, device=lengths.device) < lengths[:, None]


def reversed_in_time(x: Tensor, lengths: Tensor) -> Tensor:
    """Each utterance backwards, with its padding still last. Packed sequences would lose a CPU's fast kernels."""
    places = torch.arange(x.shape[1], device=x.device)
    return x[torch.arange(len(x), device=x.device)[:, None], (lengths[:, None] - 1 - places) % x.shape[1]]


class BatchNorm(nn.Module):
    """Gives a scale and a shift, from the rows that it is shown or else from its running statistics."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain, self.shift, self.frozen = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width)), False
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    @property
    def measures(self) -> bool:
        return self.training and not self.frozen

    def forward(self, rows: Tensor | None = None) -> tuple[Tensor, Tensor]:
        variance, mean = self.variance, self.mean
        if rows is not None:
            variance, mean = torch.var_mean(rows.float(), 0, correction=0)
            if variance.isfinite().all():
                self.mean.lerp_(mean.detach(), _MOMENTUM)
                self.variance.lerp_(variance.detach(), _MOMENTUM)
        scale = self.gain * (variance + _EPSILON).rsqrt()
        return scale, self.shift - mean * scale


class NarrowFront(nn.Module):
    """Unpadded, so that it can be fed in chunks."""

    def __init__(self, bins: int, channels: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList([nn.Conv2d(1, channels, 3, 2), nn.Conv2d(channels, 32, 3, 2)])
        self.width = 32 * (((bins - 1) // 2 - 1) // 2)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        x = features[..., None].permute(0, 3, 1, 2)  # channels last
        for conv in self.convs:
            x = conv(x).relu()
        return x.permute(0, 2, 3, 1).flatten(2)


class WideFront(nn.Module):
    def __init__(self, bins: int) -> None:
        super().__init__()
        first = nn.Conv2d(1, 32, (11, 41), (3, 2), (5, 20), bias=False)
        self.convs = nn.ModuleList([first, nn.Conv2d(32, 32, (11, 21), (1, 2), (5, 10), bias=False)])
        self.norms = nn.ModuleList([BatchNorm(32), BatchNorm(32)])
        self.width = 32 * ((bins - 1) // 4 + 1)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        x = (features * valid_frames(lengths, features.shape[1])[..., None])[..., None]
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            valid = valid_frames((lengths - 1) // 3 + 1, x.shape[1])
            scale, shift = norm(x[valid].flatten(0, 1) if norm.measures else None)
            x = (x * scale + shift).clamp(0, RELU_CAP) * valid[..., None, None]
        return x.flatten(2)


def _recurrent_precision() -> ExitStack:
    """Float32 for a library's RNN, where autocast would get it wrong.

    Asked for bfloat16, it gives cuDNN float16, whose gradients vanish without a scaler. And oneDNN's LSTM fails
    in a type that the processor lacks.
    """
    contexts = ExitStack()
    for device, suits in (("cuda", [torch.float16]), ("cpu", [torch.bfloat16] if hardware.cpu_has_bfloat16() else [])):
        if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) not in suits:
            contexts.enter_context(torch.autocast(device, enabled=False))
    return contexts


class NormalisedLayer(nn.Module):
    """The published bidirectional layer: batch norm on the input's projection, then GRUs or capped-ReLU RNNs.

    The RNNs' two directions share the projection.
    """

    def __init__(self, inputs: int, size: int, cell: str) -> None:
        super().__init__()
        self.cell, gates = cell, 3 * size if cell == "gru" else size
        self.projection = nn.Linear(inputs, 2 * gates if cell == "gru" else gates, bias=False)
        self.norm = BatchNorm(self.projection.out_features)
        self.recurrence = nn.Parameter(torch.empty(2, gates, size).uniform_(-(size**-0.5), size**-0.5))
        self.recurrence_bias = nn.Parameter(torch.zeros(2, gates))

    def input_weights(self, rows: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """With the norm folded in, which lets torch's own GRU take them."""
        scale, shift = self.norm(None if rows is None else self.projection(rows))
        return self.projection.weight * scale[:, None], shift

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        weight, bias = self.input_weights(x[valid_frames(lengths, x.shape[1])] if self.norm.measures else None)
        if self.cell == "gru":
            parameters = zip(weight.chunk(2), self.recurrence, bias.chunk(2), self.recurrence_bias, strict=True)
            forwards, backwards = map(self._gru, (x, reversed_in_time(x, lengths)), parameters)
        else:
            projected = F.linear(x, weight, bias)
            forwards, backwards = self._rnns(torch.stack([projected, reversed_in_time(projected, lengths)]))
        return torch.cat([forwards, reversed_in_time(backwards, lengths)], 2)

    def _gru(self, x: Tensor, parameters: tuple[Tensor, ...]) -> Tensor:
        at_rest = torch.zeros(1, len(x), self.recurrence.shape[2], device=x.device)
        with (
            warnings.catch_warnings(action="ignore"),
            _recurrent_precision(),
        ):  # cuDNN would like the weights in one block
            return torch.gru(x.float(), at_rest, list(parameters), True, 1, 0.0, self.training, False, True)[0]

    def _rnns(self, projected: Tensor) -> Tensor:
        """Both directions in each step: no library's RNN has the cap."""
        state, states = torch.zeros_like(projected[:, :, 0]), []
        recurrence = self.recurrence.transpose(1, 2).to(projected.dtype)
        for step in (projected + self.recurrence_bias[:, None, None].to(projected.dtype)).unbind(2):
            states.append(state := torch.baddbmm(step, state, recurrence).clamp(0, RELU_CAP))
        return torch.stack(states, 2)


class ResidualLayer(nn.Module):
    """Bidirectional LSTMs around a shortcut. They learn in far fewer steps, and are the quickest cell on a CPU."""

    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout = nn.LayerNorm(2 * size), nn.Dropout(dropout)
        self.forwards, self.backwards = (nn.LSTM(2 * size, size, batch_first=True) for _ in range(2))

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        normalised = self.norm(x).float()
        with _recurrent_precision():
            backwards = reversed_in_time(self.backwards(reversed_in_time(normalised, lengths))[0], lengths)
            forwards = self.forwards(normalised)[0]
        y: Tensor = x + self.dropout(torch.cat([forwards, backwards], 2))
        return y


class StreamingLayer(nn.Module):
    def __init__(self, inputs: int, size: int, cell: str) -> None:
        super().__init__()
        self.rnn, self.norm = (
            (nn.LSTM if cell == "lstm" else nn.GRU)(inputs, size, batch_first=True),
            nn.LayerNorm(size),
        )

    def forward(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """A state is [2, batch, size] for an LSTM, and [1, batch, size] for a GRU."""
        with _recurrent_precision():
            if isinstance(self.rnn, nn.GRU):
                y, after = self.rnn(x.float(), state)
            else:
                y, pair = self.rnn(x.float(), None if state is None else state.split(1))
                after = torch.cat(pair)
        return self.norm(y), after
