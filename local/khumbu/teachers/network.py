"""The forward pass of wav2vec2, HuBERT and WavLM, stopped at a layer.

A batch's frames lie end to end, with no padding. What looks along time takes one clip at a time,
and the rest takes single rows, so a clip's result is the same in any batch.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu.models.products import ACTIVATIONS, Layer, windows
from khumbu.teachers.config import TeacherConfig
from khumbu.teachers.layers import DEFAULT_EPS, Layers

_FRAMES_A_STEP = 10  # of a piece's length: oneDNN compiles, and keeps, a kernel for every shape


class WaveformEncoder:
    """Takes one clip, in pieces, which bounds the wide first layers and on a CPU keeps them in the cache."""

    def __init__(self, config: TeacherConfig, layers: Layers) -> None:
        self._config, self._products = config, layers.products
        self._frames_a_piece = 1000 if layers.products.device.is_gpu else 50
        modules = [f"feature_extractor.conv_layers.{i}" for i in range(len(config.conv_stride))]
        by_layer = config.feat_extract_norm == "layer"
        self._norms = [layers.norm(f"{module}.layer_norm") if by_layer else None for module in modules]
        kernels = [layers.kernel(f"{module}.conv") for module in modules]
        self._convs = [self._conv(i, kernels[i], layers.bias(f"{module}.conv")) for i, module in enumerate(modules)]
        self._group_norm: tuple[Tensor, Tensor, Tensor] | None = None
        if not by_layer:
            gain, shift = (layers[f"{modules[0]}.layer_norm.{name}"] for name in ("weight", "bias"))
            self._group_norm = kernels[0][:, 0].double(), gain, shift

    def _conv(self, depth: int, kernel: Tensor, bias: Tensor | None) -> Layer:
        stride, activation = self._config.conv_stride[depth], self._config.feat_extract_activation
        # Samples rounded to bfloat16 would be 8-bit audio.
        products = self._products if depth else self._products.exact()
        if norm := self._norms[depth]:
            conv = products.conv(kernel, bias, stride)
            return lambda x: ACTIVATIONS[activation](norm(conv(x)))
        return products.conv(kernel, bias, stride, activation)

    def __call__(self, samples: Tensor) -> Tensor:
        config, convs = self._config, self._convs
        if self._group_norm:
            convs = [self._with_group_norm(samples, *self._group_norm), *convs[1:]]
        frames, pieces = config.num_frames(len(samples)), []
        padded = frames + -frames % _FRAMES_A_STEP
        samples = F.pad(samples, (0, _FRAMES_A_STEP * config.hop))
        for first in range(0, padded, self._frames_a_piece):
            last = min(padded, first + self._frames_a_piece) - 1
            x = samples[first * config.hop : last * config.hop + config.receptive_field, None]
            for conv in convs:
                x = conv(x)
            pieces.append(x)
        return torch.cat(pieces)[:frames]

    def _with_group_norm(self, samples: Tensor, weight: Tensor, gain: Tensor, shift: Tensor) -> Layer:
        """The first convolution with this clip's group norm folded in.

        Each channel's mean and variance over the clip follow from those of the input windows,
        so the layer's output never has to be held whole.
        """
        rows = windows(samples[:, None], self._config.conv_kernel[0], self._config.conv_stride[0]).double()
        mean = rows.mean(0)
        rows = rows - mean
        variance = (weight * (weight @ (rows.T @ rows / len(rows)))).sum(1)
        weight = weight * (gain / (variance + DEFAULT_EPS).sqrt())[:, None]
        return self._conv(0, weight[:, None], shift - weight @ mean)


_UNCHANGED = ACTIVATIONS["none"]


class _PositionEncoder:
    def __init__(self, config: TeacherConfig, layers: Layers) -> None:
        module = "encoder.pos_conv_embed"
        kernel, groups = layers.kernel(f"{module}.conv"), config.num_conv_pos_embedding_groups
        self._conv = layers.products.grouped_conv(kernel, layers.bias(f"{module}.conv"), groups)
        self._activation = ACTIVATIONS[config.feat_extract_activation]
        self._norm = _UNCHANGED
        if f"{module}.batch_norm.weight" in layers:
            names = ("running_mean", "running_var", "weight", "bias")
            mean, variance, gain, shift = (layers[f"{module}.batch_norm.{name}"] for name in names)
            self._norm = lambda x: F.batch_norm(x, mean, variance, gain, shift)

    def __call__(self, x: Tensor, lengths: list[int]) -> Tensor:
        return x + torch.cat([self._activation(y) for y in self._conv(list(self._norm(x).split(lengths)))])


class _RelativePositions:
    """WavLM's [heads, query, key] bias: a bucket for each near distance, then logarithmic ones."""

    def __init__(self, config: TeacherConfig, layers: Layers) -> None:
        self._config, self._of_bucket = config, layers["encoder.layers.0.attention.rel_attn_embed.weight"]

    def __call__(self, frames: int) -> Tensor:
        one_side = self._config.num_buckets // 2
        near = one_side // 2
        offset = torch.arange(1 - frames, frames, device=self._of_bucket.device)
        distance = offset.abs()
        share = (distance.clamp(min=near) / near).log() / math.log(self._config.max_bucket_distance / near)
        far_bucket = (near + share * (one_side - near)).long().clamp(max=one_side - 1)
        bucket = torch.where(distance < near, distance, far_bucket) + one_side * (offset > 0)
        return self._of_bucket[bucket].T.contiguous().unfold(1, frames, 1).flip(1)


class _Block:
    def __init__(self, config: TeacherConfig, layers: Layers, module: str) -> None:
        self._heads, self._products = config.num_attention_heads, layers.products
        self._head_width = config.hidden_size // self._heads
        norms = [layers.norm(f"{module}.{name}", config.layer_norm_eps) for name in ("layer_norm", "final_layer_norm")]
        # One of each for the attention, and one for the feed-forward part.
        self._norm_before, self._norm_after = norms, [_UNCHANGED] * 2
        if not config.do_stable_layer_norm:
            self._norm_before, self._norm_after = self._norm_after, self._norm_before
        self._project = layers.linear(*(f"{module}.attention.{name}_proj" for name in "qkv"))
        self._merge_heads = layers.linear(f"{module}.attention.out_proj")
        self._widen = layers.linear(f"{module}.feed_forward.intermediate_dense", activation=config.hidden_act)
        self._narrow = layers.linear(f"{module}.feed_forward.output_dense")
        self._positions: _RelativePositions | None = None
        if config.model_type == "wavlm":
            self._positions = _RelativePositions(config, layers)
            self._gate = layers.linear(f"{module}.attention.gru_rel_pos_linear")
            self._gate_scale = layers[f"{module}.attention.gru_rel_pos_const"].flatten()
        self._adapter: Layer | None = None
        if f"{module}.adapter_layer.norm.weight" in layers:  # MMS
            norm = layers.norm(f"{module}.adapter_layer.norm")
            down = layers.linear(f"{module}.adapter_layer.linear_1", activation="relu")
            up = layers.linear(f"{module}.adapter_layer.linear_2")
            self._adapter = lambda x: up(down(norm(x)))

    def __call__(self, x: Tensor, lengths: list[int]) -> Tensor:
        projected = self._products.by_rows(lambda rows: self._project(self._norm_before[0](rows)), x)
        if self._products.has_flash_attention and not self._positions and self._head_width % 8 == 0:
            query, key, value = projected.view(len(x), 3, self._heads, -1).unbind(1)
            mixed = self._products.flash_attention(query, key, value, lengths).flatten(1)
        else:
            mixed = torch.cat(list(map(self._attend, projected.split(lengths), x.split(lengths))))
        return self._products.by_rows(self._finish, x, mixed)

    def _attend(self, projected: Tensor, x: Tensor) -> Tensor:
        bias = None
        if self._positions:
            by_head = self._norm_before[0](x).view(len(x) * self._heads, -1)
            gates = self._gate(by_head).float().view(len(x), self._heads, 2, 4).sum(-1).sigmoid()
            gate = gates[..., 0] * (gates[..., 1] * self._gate_scale - 1) + 2
            bias = self._positions(len(x)).mul_(gate.T[..., None])
        query, key, value = projected.view(len(x), 3, self._heads, -1).permute(1, 2, 0, 3)
        return self._products.attention(query, key, value, bias).transpose(0, 1).reshape(len(x), -1)

    def _finish(self, x: Tensor, mixed: Tensor) -> Tensor:
        x = self._norm_after[0](x + self._merge_heads(mixed))
        x = self._norm_after[1](x + self._narrow(self._widen(self._norm_before[1](x))))
        return x + self._adapter(x) if self._adapter else x


class Network:
    """Samples in; out, in float32, what block number `layer` gives, or with None the CTC head."""

    def __init__(self, config: TeacherConfig, layers: Layers, layer: int | None) -> None:
        self._config, self._products = config, layers.products
        self._waveform_encoder = WaveformEncoder(config, layers)
        self._projection = [layers.linear("feature_projection.projection")]
        if "feature_projection.layer_norm.weight" in layers:
            self._projection.insert(0, layers.norm("feature_projection.layer_norm", config.layer_norm_eps))
        self._position_encoder = _PositionEncoder(config, layers)
        # The encoder's own norm comes before post-norm blocks, and after pre-norm ones.
        norm = layers.norm("encoder.layer_norm", config.layer_norm_eps)
        self._first_norm, last_norm = (_UNCHANGED, norm) if config.do_stable_layer_norm else (norm, _UNCHANGED)
        self._blocks = [_Block(config, layers, f"encoder.layers.{i}") for i in range(layer or config.num_hidden_layers)]
        self._head = [] if layer else [last_norm, layers.linear("lm_head")]

    def __call__(self, clips: list[Tensor]) -> list[Tensor]:
        lengths = [self._config.num_frames(len(samples)) for samples in clips]
        x = self._by_rows(self._projection, torch.cat([self._waveform_encoder(self._normalized(c)) for c in clips]))
        x = self._first_norm(self._position_encoder(x, lengths))
        for block in self._blocks:
            x = block(x, lengths)
        return list((self._by_rows(self._head, x) if self._head else x).split(lengths))

    def _normalized(self, samples: Tensor) -> Tensor:
        if not self._config.do_normalize:
            return samples
        return (samples - samples.mean()) / (samples.var(correction=0) + 1e-7).sqrt()

    def _by_rows(self, layers: list[Callable[[Tensor], Tensor]], x: Tensor) -> Tensor:
        def apply(tile: Tensor) -> Tensor:
            for layer in layers:
                tile = layer(tile)
            return tile.float()

        return self._products.by_rows(apply, x)
