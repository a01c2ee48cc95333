"""The forward pass of wav2vec2, HuBERT and WavLM for one unpadded clip, stopped at a layer.

It is no faster than transformers' own (docs/performance.md). It spares each worker that library's
import, and holds the wide first layers for two seconds of audio at a time.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu.distill.teacher_config import TeacherConfig
from khumbu.models.conv import Conv
from khumbu.models.weights import Weights

Layer = Callable[[Tensor], Tensor]

# The convolutions run on this many output frames at a time, which bounds their wide first layers.
_FRAMES_A_PIECE = 100
_CONV_NORM_EPS = 1e-5
_ACTIVATIONS: dict[str, Layer] = {
    "gelu": F.gelu,
    "gelu_python": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
    "swish": F.silu,
}


def linear(weights: Weights, module: str) -> Layer:
    return partial(F.linear, weight=weights[f"{module}.weight"], bias=weights.bias(module))


def _layer_norm(weights: Weights, module: str, eps: float) -> Layer:
    gain = weights[f"{module}.weight"]
    return partial(F.layer_norm, normalized_shape=gain.shape, weight=gain, bias=weights.bias(module), eps=eps)


def _unchanged(x: Tensor) -> Tensor:
    return x


class _WaveformEncoder:
    def __init__(self, config: TeacherConfig, weights: Weights) -> None:
        self._config = config
        self._activation = _ACTIVATIONS[config.feat_extract_activation]
        modules = [f"feature_extractor.conv_layers.{i}" for i in range(len(config.conv_stride))]
        self._convs = [
            Conv(weights[f"{module}.conv.weight"], weights.bias(f"{module}.conv"), stride)
            for module, stride in zip(modules, config.conv_stride, strict=True)
        ]
        self._norms: list[Layer] = [_unchanged] * len(modules)
        self._group_norm: tuple[Tensor, Tensor] | None = None
        if config.feat_extract_norm == "group":
            self._group_norm = weights[f"{modules[0]}.layer_norm.weight"], weights[f"{modules[0]}.layer_norm.bias"]
        else:
            self._norms = [_layer_norm(weights, f"{module}.layer_norm", _CONV_NORM_EPS) for module in modules]

    def __call__(self, samples: Tensor) -> Tensor:
        convs = list(self._convs)
        if self._group_norm:
            convs[0] = self._with_group_norm(convs[0], samples, *self._group_norm)
        samples = samples.to(convs[0].matrix.dtype)
        hop, field = self._config.hop, self._config.receptive_field
        pieces = []
        for frame in range(0, self._config.num_frames(len(samples)), _FRAMES_A_PIECE):
            x = samples[frame * hop : (frame + _FRAMES_A_PIECE - 1) * hop + field, None]
            for conv, norm in zip(convs, self._norms, strict=True):
                x = self._activation(norm(conv(x)))
            pieces.append(x)
        return torch.cat(pieces)

    @staticmethod
    def _with_group_norm(conv: Conv, samples: Tensor, gain: Tensor, shift: Tensor) -> Conv:
        """The first convolution with this clip's group norm folded in.

        Each channel's mean and variance over the clip follow from those of the input windows,
        so the layer's output never has to be held whole.
        """
        windows = conv.windows(samples[:, None]).double()
        mean = windows.mean(0)
        windows = windows - mean
        matrix = conv.matrix.double()
        variance = (matrix * ((windows.T @ windows / len(windows)) @ matrix)).sum(0)
        matrix = matrix * (gain / (variance + _CONV_NORM_EPS).sqrt())
        return Conv(matrix.T[:, None].to(gain.dtype), (shift - mean @ matrix).to(gain.dtype), conv.stride)


class _PositionEncoder:
    def __init__(self, config: TeacherConfig, weights: Weights) -> None:
        module = "encoder.pos_conv_embed"
        self._kernel, self._bias = weights.kernel(f"{module}.conv"), weights.bias(f"{module}.conv")
        self._groups = config.num_conv_pos_embedding_groups
        self._activation = _ACTIVATIONS[config.feat_extract_activation]
        self._norm: Layer = _unchanged
        if f"{module}.batch_norm.weight" in weights:
            names = ("running_mean", "running_var", "weight", "bias")
            mean, variance, gain, shift = (weights[f"{module}.batch_norm.{name}"] for name in names)
            self._norm = lambda x: F.batch_norm(x, mean, variance, gain, shift)

    def __call__(self, x: Tensor) -> Tensor:
        padding = self._kernel.shape[-1] // 2
        y = F.conv1d(self._norm(x).T[None], self._kernel, self._bias, padding=padding, groups=self._groups)
        return x + self._activation(y[0, :, : len(x)].T)


class _Block:
    def __init__(self, config: TeacherConfig, weights: Weights, module: str) -> None:
        self._heads, self._norm_first = config.num_attention_heads, config.do_stable_layer_norm
        self._projections = [linear(weights, f"{module}.attention.{name}_proj") for name in "qkv"]
        self._merge_heads = linear(weights, f"{module}.attention.out_proj")
        self._attention_norm = _layer_norm(weights, f"{module}.layer_norm", config.layer_norm_eps)
        self._widen = linear(weights, f"{module}.feed_forward.intermediate_dense")
        self._activation = _ACTIVATIONS[config.hidden_act]
        self._narrow = linear(weights, f"{module}.feed_forward.output_dense")
        self._feed_forward_norm = _layer_norm(weights, f"{module}.final_layer_norm", config.layer_norm_eps)
        if config.model_type == "wavlm":
            self._gate = linear(weights, f"{module}.attention.gru_rel_pos_linear")
            self._gate_scale = weights[f"{module}.attention.gru_rel_pos_const"][0]
        self._adapter: Layer | None = None
        if f"{module}.adapter_layer.norm.weight" in weights:  # MMS
            norm = _layer_norm(weights, f"{module}.adapter_layer.norm", _CONV_NORM_EPS)
            down, up = (linear(weights, f"{module}.adapter_layer.linear_{i}") for i in (1, 2))
            self._adapter = lambda x: up(F.relu(down(norm(x))))

    def __call__(self, x: Tensor, position_bias: Tensor | None) -> Tensor:
        if not self._norm_first:
            x = self._attention_norm(x + self._attend(x, position_bias))
            return self._feed_forward_norm(x + self._feed_forward(x))
        x = x + self._attend(self._attention_norm(x), position_bias)
        x = x + self._feed_forward(self._feed_forward_norm(x))
        return x + self._adapter(x) if self._adapter else x

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self._narrow(self._activation(self._widen(x)))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.view(1, len(x), self._heads, -1).transpose(1, 2)

    def _attend(self, x: Tensor, position_bias: Tensor | None) -> Tensor:
        if position_bias is not None:
            gates = self._gate(self._by_head(x)).unflatten(-1, (2, 4)).sum(-1).sigmoid()
            position_bias = position_bias * (gates[..., :1] * (gates[..., 1:] * self._gate_scale - 1) + 2)
        query, key, value = (self._by_head(project(x)) for project in self._projections)
        mixed = F.scaled_dot_product_attention(query, key, value, attn_mask=position_bias)
        return self._merge_heads(mixed.transpose(1, 2).reshape(len(x), -1))


class Network:
    """Samples in, the output of transformer block number `layers` out."""

    def __init__(self, config: TeacherConfig, weights: Weights, layers: int) -> None:
        self._config = config
        self._waveform_encoder = _WaveformEncoder(config, weights)
        self._before_blocks: list[Layer] = [
            linear(weights, "feature_projection.projection"),
            _PositionEncoder(config, weights),
        ]
        if "feature_projection.layer_norm.weight" in weights:
            self._before_blocks.insert(0, _layer_norm(weights, "feature_projection.layer_norm", config.layer_norm_eps))
        # The encoder's own norm comes before post-norm blocks, and after pre-norm ones.
        encoder_norm = _layer_norm(weights, "encoder.layer_norm", config.layer_norm_eps)
        self.final_norm = encoder_norm if config.do_stable_layer_norm else _unchanged
        if not config.do_stable_layer_norm:
            self._before_blocks.append(encoder_norm)
        self._blocks = [_Block(config, weights, f"encoder.layers.{i}") for i in range(layers)]
        self._bias_of_bucket = (
            weights["encoder.layers.0.attention.rel_attn_embed.weight"] if config.model_type == "wavlm" else None
        )

    def __call__(self, samples: Tensor) -> Tensor:
        if self._config.do_normalize:
            samples = (samples - samples.mean()) / (samples.var(correction=0) + 1e-7).sqrt()
        x = self._waveform_encoder(samples)
        for layer in self._before_blocks:
            x = layer(x)
        position_bias = self._position_bias(len(x))
        for block in self._blocks:
            x = block(x, position_bias)
        return x

    def _position_bias(self, frames: int) -> Tensor | None:
        """WavLM's [heads, query, key] bias: a bucket for each near distance, then logarithmic ones."""
        if self._bias_of_bucket is None:
            return None
        device = self._bias_of_bucket.device
        one_side = self._config.num_buckets // 2
        near = one_side // 2
        offset = torch.arange(1 - frames, frames, device=device)
        distance = offset.abs()
        share = (distance.clamp(min=near) / near).log() / math.log(self._config.max_bucket_distance / near)
        far_bucket = (near + share * (one_side - near)).long().clamp(max=one_side - 1)
        bucket = torch.where(distance < near, distance, far_bucket) + one_side * (offset > 0)
        position = torch.arange(frames, device=device)
        return self._bias_of_bucket[bucket].T[:, position - position[:, None] + frames - 1]
