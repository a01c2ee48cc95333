"""The codecs' arithmetic on the compiled kernels."""

from collections.abc import Callable

import numpy as np

from khumbu.arrays import Array, Floats, aligned
from khumbu.codecs.arithmetic import Carry, Layer, LstmWeights
from khumbu.kernels.activations import elu, lstm_step
from khumbu.kernels.convolution import Convolution
from khumbu.kernels.matrix import Matrix


class CompiledArithmetic:
    frames_a_step = 120
    cached_frames: int | None = 30

    def signal(self, samples: Floats) -> Floats:
        return np.ascontiguousarray(samples, np.float32)[:, None]

    def flipped(self, x: Floats) -> Floats:
        return x[::-1]

    def joined(self, parts: list[Floats]) -> Floats:
        return np.concatenate(parts)

    def activated(self, parts: list[Floats]) -> Floats:
        out, first = aligned((sum(map(len, parts)), parts[0].shape[1]), np.float32), 0
        flat = out.ravel()
        for part in parts:
            elu(part.ravel(), flat[first:])
            first += part.size
        return out

    def conv(self, kernel: Floats, bias: Floats | None, stride: int) -> Callable[[Floats], Floats]:
        return Convolution(kernel, bias, stride)

    def mixer(self, first: Floats, second: Floats | None, bias: Floats) -> Callable[[Floats, Floats], Floats]:
        of_x = Matrix(first.T, bias)
        if second is None:
            return lambda x, y: np.add(product := of_x(x), y, out=product)
        of_y = Matrix(second.T)
        return lambda x, y: of_y(y, onto=of_x(x))

    def lstm(self, layers: list[LstmWeights]) -> Layer:
        matrices = [(Matrix(layer.of_input.T, layer.bias), Matrix(layer.of_hidden.T)) for layer in layers]
        at_rest = np.zeros((len(layers), 2, layers[0].of_hidden.shape[1]), np.float32)

        def run(pieces: list[Floats], carries: list[Carry]) -> list[Floats]:
            # In order of time, then of clip: the weights are read once a step, for all the clips.
            lengths = list(map(len, pieces))
            times = np.concatenate(list(map(np.arange, lengths)))
            order, ends = np.argsort(times, kind="stable"), np.bincount(times).cumsum().tolist()
            x = np.concatenate(pieces)[order]
            states = np.stack([carry.get(run, at_rest) for carry in carries], 2)
            for (of_input, of_hidden), (hidden, cells) in zip(matrices, states, strict=True):
                gates = of_input(x)
                for first, end in zip([0, *ends], ends, strict=False):
                    lstm_step(
                        np.ascontiguousarray(of_hidden(hidden[: end - first], onto=gates[first:end])), cells, hidden
                    )
                    x[first:end] = hidden[: end - first]
            for clip, carry in enumerate(carries):
                carry[run] = states[:, :, clip]
            return np.split(x[np.argsort(order)], np.cumsum(lengths[:-1], dtype=int))

        return run

    def quantizer(self, codebooks: list[Floats]) -> Callable[[Floats], Array]:
        distances = [Matrix(-codebook.T, np.square(codebook).sum(1) / 2) for codebook in codebooks]

        def quantize(frames: Floats) -> Array:
            codes = np.empty((len(frames), len(codebooks)), np.int64)
            for first in range(0, len(frames), self.frames_a_step):
                residual = frames[first : first + self.frames_a_step]
                for book, (codebook, distance) in enumerate(zip(codebooks, distances, strict=True)):
                    codes[first : first + len(residual), book] = nearest = distance(residual).argmin(1)
                    residual = residual - codebook[nearest]
            return codes

        return quantize
