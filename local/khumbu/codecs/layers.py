"""The causal convolutions of EnCodec and Mimi, on pieces of several clips.

Each piece gets its own padding, or the inputs carried over from the piece before. The padded
pieces then lie end to end in one product, and the outputs that straddle two are left out.
"""

from functools import partial
from typing import Literal

import numpy as np

from khumbu.codecs.arithmetic import Arithmetic, Carry, Layer, Signal
from khumbu.models.device import Device
from khumbu.models.weights import Weights

Padding = Literal["reflect", "constant", "replicate"]


class CausalConv:
    def __init__(
        self,
        arithmetic: Arithmetic,
        weights: Weights,
        module: str,
        stride: int = 1,
        dilation: int = 1,
        elu: bool = True,
        padding: Padding = "reflect",
    ) -> None:
        self._pad = self._reflected if padding == "reflect" else partial(self._repeated, factor=padding == "replicate")
        kernel = weights.kernel(f"{module}.conv")
        spread = np.zeros((*kernel.shape[:2], (kernel.shape[2] - 1) * dilation + 1), np.float32)
        spread[..., ::dilation] = kernel
        self._arithmetic, self._join = arithmetic, arithmetic.activated if elu else arithmetic.joined
        self._conv = arithmetic.conv(spread, weights.bias(f"{module}.conv"), stride)
        self._stride, self._history = stride, spread.shape[2] - stride

    def __call__(self, pieces: list[Signal], carries: list[Carry]) -> list[Signal]:
        y = self._conv(self._join([part for pair in zip(pieces, carries, strict=True) for part in self._padded(*pair)]))
        outputs, first = [], 0
        for x in pieces:
            frames = -(-len(x) // self._stride)
            outputs.append(y[first : first + frames])
            first += frames + self._history // self._stride
        return outputs

    def _padded(self, x: Signal, carry: Carry) -> list[Signal]:
        right = -len(x) % self._stride  # only a clip's last piece has any
        before = carry.get(self)
        if self._history:
            carry[self] = self._arithmetic.joined([x[-self._history :]])
        if before is None:
            return self._pad(x, self._history, right)
        return self._pad(self._arithmetic.joined([before, x]), 0, right) if right else [before, x]

    def _repeated(self, x: Signal, left: int, right: int, factor: bool) -> list[Signal]:
        return [factor * x[[0] * left], x, factor * x[[-1] * right]]

    def _reflected(self, x: Signal, left: int, right: int) -> list[Signal]:
        """An input too short to reflect is lengthened with zeros first, as in the original model."""
        joined, flipped = self._arithmetic.joined, self._arithmetic.flipped
        if (extra := max(left, right) + 1 - len(x)) > 0:
            return [joined(self._reflected(joined([x, *[0 * x[:1]] * extra]), left, right))[:-extra]]
        return [flipped(x[1 : left + 1]), x, flipped(x[len(x) - 1 - right : -1])]


class ResidualBlock:
    def __init__(
        self, arithmetic: Arithmetic, weights: Weights, module: str, dilation: int, padding: Padding = "reflect"
    ) -> None:
        self._arithmetic = arithmetic
        self._narrow = CausalConv(arithmetic, weights, f"{module}.block.1", dilation=dilation, padding=padding)
        widen, bias = weights.kernel(f"{module}.block.3.conv")[..., 0], weights[f"{module}.block.3.conv.bias"]
        shortcut = None
        if (shortcut_bias := weights.bias(f"{module}.shortcut.conv")) is not None:
            shortcut, bias = weights.kernel(f"{module}.shortcut.conv")[..., 0], bias + shortcut_bias
        self._mix = arithmetic.mixer(widen, shortcut, bias)

    def __call__(self, pieces: list[Signal], carries: list[Carry]) -> list[Signal]:
        narrow = self._arithmetic.activated(self._narrow(pieces, carries))
        return split_like(self._mix(narrow, pieces[0] if len(pieces) == 1 else self._arithmetic.joined(pieces)), pieces)


def split_like(joined: Signal, pieces: list[Signal]) -> list[Signal]:
    outputs, first = [], 0
    for piece in pieces:
        outputs.append(joined[first : first + len(piece)])
        first += len(piece)
    return outputs


def through(layers: list[Layer], signals: list[Signal], carries: list[Carry]) -> list[Signal]:
    for layer in layers:
        signals = layer(signals, carries)
    return signals


def arithmetic_for(device: Device) -> Arithmetic:
    if device.tuned:
        from khumbu.codecs.compiled import CompiledArithmetic

        return CompiledArithmetic()
    from khumbu.codecs.batched import TorchArithmetic

    return TorchArithmetic(device)
