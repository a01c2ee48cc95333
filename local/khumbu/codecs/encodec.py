"""EnCodec's encoder. It is causal, so it runs in short pieces that carry their state."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.codecs.arithmetic import Carry, Layer, LstmWeights, Signal
from khumbu.codecs.configs import read_encodec_config
from khumbu.codecs.layers import CausalConv, ResidualBlock, arithmetic_for, split_like, through
from khumbu.codecs.weights import encodec_weights
from khumbu.errors import UserError
from khumbu.manifests import num_frames
from khumbu.models.device import Device
from khumbu.models.weights import Weights
from khumbu.table.extractor import Extractor

# The first levels have few weights and long signals, and gain from short pieces; the later ones lose.
_WIDE_LEVELS = 2


class Encodec(Extractor):
    """int64 [frames, codebooks], trimmed to the frame count that lhotse accepts."""

    batch_seconds = math.inf  # the LSTM reads all its weights at each step, for one clip or for many

    def __init__(self, folder: Path, bandwidth: float = 6.0, device: Device | None = None) -> None:
        self.config = config = read_encodec_config(folder)
        self.sampling_rate, self.min_samples, self.device = config.sampling_rate, config.hop, device or Device.cpu()
        self._arithmetic = arithmetic = arithmetic_for(self.device)
        self._step = arithmetic.frames_a_step * config.hop
        weights, modules = encodec_weights(folder), (f"encoder.layers.{number}" for number in itertools.count())

        self._wide: list[Layer] = [CausalConv(arithmetic, weights, next(modules), elu=False)]
        self._deep: list[Layer] = []
        for level, stride in enumerate(reversed(config.upsampling_ratios)):
            layers = self._wide if level < _WIDE_LEVELS else self._deep
            for depth in range(config.num_residual_layers):
                layers.append(ResidualBlock(arithmetic, weights, next(modules), config.dilation_growth_rate**depth))
            next(modules)  # an activation
            layers.append(CausalConv(arithmetic, weights, next(modules), stride))
        module = next(modules)
        self._lstm = arithmetic.lstm([_lstm_weights(weights, module, n) for n in range(config.num_lstm_layers)])
        next(modules)
        self._last = CausalConv(arithmetic, weights, next(modules))

        codebooks = [weights[f"quantizer.layers.{k}.codebook.embed"] for k in range(config.num_codebooks(bandwidth))]
        if not all(codebook.any() for codebook in codebooks):
            raise UserError(f"--codec-model: the codebooks in {folder} are all zero; the model was never trained.")
        self._quantize = arithmetic.quantizer(codebooks)

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        carry: Carry = {}
        return (self._advance([piece], [carry])[0] for piece in in_pieces(blocks, self._step))

    def batch(self, waves: list[Floats]) -> list[Array]:
        order = sorted(range(len(waves)), key=lambda clip: -len(waves[clip]))
        carries: list[Carry] = [{} for _ in waves]
        codes: list[list[Array]] = [[] for _ in waves]
        for start in range(0, len(waves[order[0]]), self._step):
            pieces = [waves[clip][start : start + self._step] for clip in order if len(waves[clip]) > start]
            for clip, more in zip(order, self._advance(pieces, carries[: len(pieces)]), strict=False):
                codes[clip].append(more)
        return [np.concatenate(pieces) for pieces in codes]

    def _advance(self, pieces: list[Floats], carries: list[Carry]) -> list[Array]:
        """The codes of the next piece of each clip, longest first."""
        signals = list(map(self._arithmetic.signal, pieces))
        if frames := self._arithmetic.cached_frames:
            signals = [self._in_cache(*pair, frames * self.config.hop) for pair in zip(signals, carries, strict=True)]
        else:
            signals = through(self._wide + self._deep, signals, carries)
        signals = [x + y for x, y in zip(signals, self._lstm(signals, carries), strict=True)]
        latents = self._last(signals, carries)
        codes = split_like(self._quantize(self._arithmetic.joined(latents)), latents)
        return [each[: num_frames(len(piece), self.config.hop)] for each, piece in zip(codes, pieces, strict=True)]

    def _in_cache(self, x: Signal, carry: Carry, length: int) -> Signal:
        parts = [through(self._wide, [x[first : first + length]], [carry])[0] for first in range(0, len(x), length)]
        return through(self._deep, [self._arithmetic.joined(parts)], [carry])[0]


def _lstm_weights(weights: Weights, module: str, depth: int) -> LstmWeights:
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    of_input, of_hidden, *biases = (weights[f"{module}.lstm.{name}_l{depth}"] for name in names)
    return LstmWeights(of_input, of_hidden, biases[0] + biases[1])
