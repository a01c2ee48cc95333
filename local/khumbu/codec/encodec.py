"""EnCodec's encoder. It is causal, so it runs in short pieces that carry their state and stay in the cache."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.codec.encodec_config import EncodecConfig, read_encodec_config
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.features.extraction import Extractor, extract_to_archive
from khumbu.manifests import num_frames
from khumbu.models.conv import Conv
from khumbu.models.device import device_for
from khumbu.models.weights import Weights
from khumbu.storage.archives import Hdf5Archive

_FRAMES_A_PIECE = 30  # 0.4 s
_FRAMES_A_GPU_PIECE = 750
_FRAMES_AN_LSTM_CALL = 150

Carry = dict[object, Tensor]  # for one clip, the inputs that each convolution will need again
Layer = Callable[[Tensor, Carry], Tensor]
LstmState = tuple[Tensor, Tensor] | None


class _CausalConv:
    def __init__(self, weights: Weights, module: str, stride: int = 1, dilation: int = 1) -> None:
        kernel = weights.kernel(f"{module}.conv")
        spread = kernel.new_zeros(*kernel.shape[:2], (kernel.shape[2] - 1) * dilation + 1)
        spread[..., ::dilation] = kernel
        self._conv = Conv(spread, weights.bias(f"{module}.conv"), stride)
        self._history = self._conv.width - stride

    def __call__(self, x: Tensor, carry: Carry) -> Tensor:
        right = -len(x) % self._conv.stride  # only a clip's last piece has any
        left = 0 if self in carry else self._history
        x = _reflect(torch.cat([carry[self], x]) if self in carry else x, left, right)
        if self._history:
            carry[self] = x[-self._history :]
        return self._conv(x)


def _reflect(x: Tensor, left: int, right: int) -> Tensor:
    """An input too short to reflect is lengthened with zeros first, as in the original model."""
    if not left and not right:
        return x
    extra = max(0, max(left, right) + 1 - len(x))
    x = F.pad(x, (0, 0, 0, extra))
    padded = torch.cat([x[1 : left + 1].flip(0), x, x[len(x) - 1 - right : -1].flip(0)])
    return padded[: len(padded) - extra]


def _after_elu(conv: _CausalConv) -> Layer:
    return lambda x, carry: conv(F.elu(x), carry)


def _residual_block(weights: Weights, module: str, dilation: int) -> Layer:
    narrow = _after_elu(_CausalConv(weights, f"{module}.block.1", dilation=dilation))
    widen = _after_elu(_CausalConv(weights, f"{module}.block.3"))
    shortcut = _CausalConv(weights, f"{module}.shortcut") if f"{module}.shortcut.conv.bias" in weights else None
    return lambda x, carry: widen(narrow(x, carry), carry).add_(shortcut(x, carry) if shortcut else x)


class Encodec(Extractor):
    """int64 [frames, codebooks], trimmed to the frame count that lhotse accepts."""

    batch_size = 16  # the LSTM reads all its weights at each step, for one clip or for many

    def __init__(self, folder: Path, bandwidth: float = 6.0, device: str = "cpu") -> None:
        self.config = config = read_encodec_config(folder)
        self.sampling_rate, self.min_samples = config.sampling_rate, config.hop
        self._device = torch.device(device)
        self._piece = config.hop * (_FRAMES_A_PIECE if device == "cpu" else _FRAMES_A_GPU_PIECE)
        weights = Weights(folder, self._device)
        modules = (f"encoder.layers.{number}" for number in itertools.count())
        self._front = list(_front_layers(config, weights, modules))
        self._lstm = _lstm(config, weights, next(modules)).to(self._device)
        next(modules)  # an activation
        self._last = _after_elu(_CausalConv(weights, next(modules)))
        self._codebooks = [
            weights[f"quantizer.layers.{k}.codebook.embed"] for k in range(config.num_codebooks(bandwidth))
        ]
        self._half_norms = [codebook.square().sum(1) / 2 for codebook in self._codebooks]
        if not all(norms.any() for norms in self._half_norms):
            raise UserError(f"--codec-model: the codebooks in {folder} are all zero; the model was never trained.")

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        carry: Carry = {}
        state: LstmState = None
        for piece in in_pieces(blocks, _FRAMES_AN_LSTM_CALL * self.config.hop):
            with torch.inference_mode():
                x, state = self._recur(self._downsample(piece, carry)[:, None], state)
                codes = self._quantize(x[:, 0], carry, len(piece))
            yield codes

    @torch.inference_mode()
    def batch(self, waves: list[Floats]) -> list[Array]:
        order = sorted(range(len(waves)), key=lambda clip: -len(waves[clip]))
        carries: list[Carry] = [{} for _ in waves]
        codes: list[list[Array]] = [[] for _ in waves]
        state: LstmState = None
        step = _FRAMES_AN_LSTM_CALL * self.config.hop
        for start in range(0, len(waves[order[0]]), step):
            pieces = {clip: waves[clip][start : start + step] for clip in order if len(waves[clip]) > start}
            inputs = [self._downsample(piece, carries[clip]) for clip, piece in pieces.items()]
            if state:  # the clips that have ended are the last ones
                state = state[0][:, : len(inputs)].contiguous(), state[1][:, : len(inputs)].contiguous()
            x, state = self._recur(torch.nn.utils.rnn.pad_sequence(inputs), state)
            for place, (clip, piece) in enumerate(pieces.items()):
                codes[clip].append(self._quantize(x[: len(inputs[place]), place], carries[clip], len(piece)))
        return [np.concatenate(pieces) for pieces in codes]

    def _downsample(self, samples: Floats, carry: Carry) -> Tensor:
        pieces = []
        for x in torch.tensor(samples[:, None], device=self._device).split(self._piece):
            for layer in self._front:
                x = layer(x, carry)
            pieces.append(x)
        return torch.cat(pieces)

    def _recur(self, x: Tensor, state: LstmState) -> tuple[Tensor, LstmState]:
        y, state = self._lstm(x, state)
        return x + y, state

    def _quantize(self, x: Tensor, carry: Carry, num_samples: int) -> Array:
        residual = self._last(x, carry)[: num_frames(num_samples, self.config.hop)]
        codes = []
        for codebook, half_norms in zip(self._codebooks, self._half_norms, strict=True):
            codes.append(torch.addmm(half_norms, residual, codebook.T, alpha=-1).argmin(1))
            residual = residual - codebook[codes[-1]]
        return torch.stack(codes, 1).cpu().numpy()


def _front_layers(config: EncodecConfig, weights: Weights, modules: Iterator[str]) -> Iterator[Layer]:
    yield _CausalConv(weights, next(modules))
    for stride in reversed(config.upsampling_ratios):
        for depth in range(config.num_residual_layers):
            yield _residual_block(weights, next(modules), config.dilation_growth_rate**depth)
        next(modules)  # an activation
        yield _after_elu(_CausalConv(weights, next(modules), stride))


def _lstm(config: EncodecConfig, weights: Weights, module: str) -> torch.nn.LSTM:
    width = weights[f"{module}.lstm.weight_hh_l0"].shape[1]
    lstm = torch.nn.LSTM(width, width, config.num_lstm_layers)
    lstm.load_state_dict({name: weights[f"{module}.lstm.{name}"] for name in lstm.state_dict()})
    return lstm.eval()


_loaded = lru_cache(maxsize=1)(Encodec)


def encode_shard(job: Job) -> None:
    extract_to_archive(job, _loaded(job.path("model"), job.settings["bandwidth"], device_for(job)), Hdf5Archive)
