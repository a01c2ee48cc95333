"""The teacher's convolutions from samples to frames."""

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
