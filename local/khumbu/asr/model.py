"""DeepSpeech2, offline and online."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn

from khumbu.asr.architecture import Architecture
from khumbu.asr.layers import NarrowFront, NormalisedLayer, ResidualLayer, StreamingLayer, WideFront

_PUBLISHED_ONLINE_SIZE = 1024


class Output(NamedTuple):
    log_probs: Tensor  # [batch, frames, tokens]
    lengths: Tensor
    hidden: list[Tensor]  # after each recurrent layer
    state: Tensor | None  # the online model's, for the next chunk


class DeepSpeech2(nn.Module):
    def __init__(self, architecture: Architecture, bins: int, tokens: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.architecture, size, cell = architecture, architecture.rnn_size, architecture.rnn_type
        channels = 32 if size >= _PUBLISHED_ONLINE_SIZE else 16
        self.front = WideFront(bins) if architecture.front == "wide" else NarrowFront(bins, channels)
        self.width = size if architecture.is_online else 2 * size
        inputs = [self.front.width, *[self.width] * (architecture.num_rnn_layers - 1)]
        self.entry, self.dropout, self.head = nn.Sequential(), nn.Dropout(dropout), nn.Sequential()
        widths = [self.width]
        if architecture.is_online:
            self.layers = nn.ModuleList(StreamingLayer(each, size, cell) for each in inputs)
            widths += [512, 256] if size >= _PUBLISHED_ONLINE_SIZE else [size]
        elif cell == "lstm":
            self.entry.append(nn.Linear(self.front.width, self.width))
            self.layers = nn.ModuleList(ResidualLayer(size, dropout) for _ in inputs)
            self.dropout.p = 0.0  # those layers have their own, inside the shortcut
            self.head.append(nn.LayerNorm(self.width))
        else:
            self.layers = nn.ModuleList(NormalisedLayer(each, size, cell) for each in inputs)
        for narrow_from, narrow_to in itertools.pairwise(widths):
            self.head.extend([nn.Linear(narrow_from, narrow_to), nn.ReLU()])
        self.head.append(nn.Linear(widths[-1], tokens))

    def forward(self, features: Tensor, lengths: Tensor, state: Tensor | None = None) -> Output:
        """`features` are normalised. A chunk of c outputs takes 4c + 3 frames, of which the next one repeats 3."""
        x = self.entry(self.front(features, lengths)).float()
        lengths, hidden, states = self.architecture.output_frames(lengths), [], []
        for depth, layer in enumerate(self.layers):
            if self.architecture.is_online:
                x, after = layer(x, None if state is None else state[depth])
                states.append(after)
            else:
                x = layer(x, lengths)
            hidden.append(x)
            x = self.dropout(x)
        return Output(self.head(x).float().log_softmax(2), lengths, hidden, torch.stack(states) if states else None)
