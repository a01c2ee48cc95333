"""Mimi's encoder. It is causal, so it runs in pieces that carry their state, and always one clip at a time."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.codecs.arithmetic import Carry, Layer, Signal
from khumbu.codecs.configs import MimiConfig, read_config
from khumbu.codecs.layers import CausalConv, ResidualBlock, arithmetic_for, through
from khumbu.models.device import Device
from khumbu.models.products import Products
from khumbu.models.weights import Weights
from khumbu.table.extractor import Extractor

# Frames that go through together: the first levels stay in the cache, and the later ones read their weights seldom.
_AT_LEVELS, _ON_A_GPU = (3, 3, 24, 120), 750
_LEAST_USAGE = 1e-5


class Mimi(Extractor):
    """int64 [frames, codebooks]. The last frame may have less than its 80 ms."""

    min_samples = 1

    def __init__(self, model: Path, codec_codebooks: int, device: Device | None = None) -> None:
        self.config = config = read_config(model, MimiConfig)
        self.sampling_rate, self.device, weights = config.sampling_rate, device or Device.cpu(), Weights(model)
        self._arithmetic = arithmetic = arithmetic_for(self.device)
        self._frames = _ON_A_GPU if self.device.is_gpu else _AT_LEVELS[-1]
        modules, padding = (f"encoder.layers.{number}" for number in itertools.count()), config.pad_mode

        layers: list[Layer] = [CausalConv(arithmetic, weights, next(modules), elu=False, padding=padding)]
        self._levels = []
        for level, stride in enumerate(reversed(config.upsampling_ratios)):
            for depth in range(config.num_residual_layers):
                layers.append(
                    ResidualBlock(arithmetic, weights, next(modules), config.dilation_growth_rate**depth, padding)
                )
            next(modules)  # an activation
            layers.append(CausalConv(arithmetic, weights, next(modules), stride, padding=padding))
            frames = _ON_A_GPU if self.device.is_gpu else _AT_LEVELS[min(level, len(_AT_LEVELS) - 1)]
            self._levels.append((layers, frames * config.hop))
            layers = []
        next(modules)
        self._last = CausalConv(arithmetic, weights, next(modules), padding=padding)
        self._transformer = _Transformer(config, weights, Products(self.device))
        self._halve = CausalConv(arithmetic, weights, "downsample", 2, elu=False, padding="replicate")

        semantic, self._quantizers = min(codec_codebooks, config.num_semantic_quantizers), []
        for kind, count in (("semantic", semantic), ("acoustic", codec_codebooks - semantic)):
            if count:
                module = f"quantizer.{kind}_residual_vector_quantizer"
                books = [_codebook(weights, f"{module}.layers.{number}.codebook") for number in range(count)]
                name = f"{module}.input_proj.weight"
                kernel = weights[name] if name in weights else np.eye(books[0].shape[1], dtype=np.float32)[..., None]
                self._quantizers.append((arithmetic.conv(kernel, None, 1), arithmetic.quantizer(books)))

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        carry: Carry = {}
        for piece in in_pieces(blocks, self._frames * self.config.hop):
            (x,) = self._last(
                [self._through_level(len(self._levels) - 1, self._arithmetic.signal(piece), carry)], [carry]
            )
            with torch.inference_mode():
                y = self._transformer(torch.as_tensor(x), carry)
            (x,) = self._halve([y.numpy() if self.device.tuned else y.clone()], [carry])
            yield np.concatenate([quantize(project(x)) for project, quantize in self._quantizers], 1)

    def _through_level(self, level: int, samples: Signal, carry: Carry) -> Signal:
        """A level takes the samples in pieces of its own length, each straight from the level before."""
        (layers, length), parts = self._levels[level], []
        for first in range(0, len(samples), length):
            x = samples[first : first + length]
            parts.append(through(layers, [self._through_level(level - 1, x, carry) if level else x], [carry])[0])
        return parts[0] if len(parts) == 1 else self._arithmetic.joined(parts)


def _codebook(weights: Weights, module: str) -> Floats:
    means: Floats = weights[f"{module}.embed_sum"] / weights[f"{module}.cluster_usage"].clip(_LEAST_USAGE)[:, None]
    return means


class _Transformer:
    def __init__(self, config: MimiConfig, weights: Weights, products: Products) -> None:
        self._config, device = config, products.device.name

        def tensor(name: str) -> Tensor:
            return torch.tensor(weights[f"encoder_transformer.layers.{name}"], device=device)

        def scaled(name: str, scale: str) -> Tensor:
            return tensor(f"{name}.weight") * tensor(f"{scale}.scale")[:, None]

        self._blocks = [
            (
                [
                    (tensor(f"{n}.{norm}_layernorm.weight"), tensor(f"{n}.{norm}_layernorm.bias"))
                    for norm in ("input", "post_attention")
                ],
                products.dense(torch.cat([tensor(f"{n}.self_attn.{each}_proj.weight") for each in "qkv"]), None),
                products.dense(scaled(f"{n}.self_attn.o_proj", f"{n}.self_attn_layer_scale"), None),
                products.dense(tensor(f"{n}.mlp.fc1.weight"), None, "gelu"),
                products.dense(scaled(f"{n}.mlp.fc2", f"{n}.mlp_layer_scale"), None),
            )
            for n in range(config.num_hidden_layers)
        ]
        width = len(tensor("0.self_attn.q_proj.weight")) // config.num_attention_heads
        base = (config.rope_parameters or {}).get("rope_theta", config.rope_theta)
        self._turns = base ** -(torch.arange(0, width, 2, device=device, dtype=torch.float64) / width)

    def __call__(self, x: Tensor, carry: Carry) -> Tensor:
        """Each frame attends to the last `sliding_window`, itself among them."""
        config, done = self._config, carry.get(self, 0)
        carry[self], earlier = done + len(x), min(done, config.sliding_window - 1)
        places = torch.arange(done - earlier, done + len(x), device=x.device)
        angles = places[earlier:, None] * self._turns
        cos, sin = angles.cos().float(), angles.sin().float()
        distances = places[earlier:, None] - places
        is_seen = (distances >= 0) & (distances < config.sliding_window)

        def turned(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, -1)
            return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

        for number, (norms, project, merge, widen, narrow) in enumerate(self._blocks):
            projected = project(F.layer_norm(x, x.shape[1:], *norms[0], config.norm_eps))
            query, key, value = projected.reshape(len(x), 3, config.num_attention_heads, -1).permute(1, 2, 0, 3)
            seen = torch.stack([turned(key), value])
            seen = torch.cat([carry[self, number][:, :, -earlier:], seen], 2) if earlier else seen
            carry[self, number] = seen
            mixed = F.scaled_dot_product_attention(turned(query)[None], seen[:1], seen[1:], is_seen)[0]
            x = x + merge(mixed.transpose(0, 1).reshape(len(x), -1))
            x = x + narrow(widen(F.layer_norm(x, x.shape[1:], *norms[1], config.norm_eps)))
        return x
