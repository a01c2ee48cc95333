"""What transformers' own code runs: DAC, and Mimi's decoder. Long audio goes in pieces with context."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from khumbu.arrays import Array, Floats
from khumbu.codecs.configs import DacConfig, MimiConfig, read_config
from khumbu.models.device import Device
from khumbu.models.weights import pretrained
from khumbu.table.extractor import Extractor

_DAC_FRAMES, _DAC_CONTEXT = 600, 24  # twice as far as its convolutions reach
_MIMI_FRAMES, _MIMI_CONTEXT = 375, 125  # as far as one layer of its transformer does


class Dac(Extractor):
    """int64 [frames, codebooks], of the samples padded to whole frames."""

    min_samples = 1

    def __init__(self, model: Path, codec_codebooks: int, device: Device | None = None) -> None:
        config, self.device, self._codebooks = read_config(model, DacConfig), device or Device.cpu(), codec_codebooks
        self.sampling_rate, self._hop = config.sampling_rate, config.hop
        self._model = pretrained("DacModel", model).to(self.device.name)

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        held, given = np.zeros(0, np.float32), 0  # frames at its start that the last piece gave
        for block in blocks:
            held = np.concatenate([held, block])
            while len(held) > (length := (given + _DAC_FRAMES + _DAC_CONTEXT) * self._hop):
                yield self._codes(held[:length])[given:-_DAC_CONTEXT]
                held, given = held[length - 2 * _DAC_CONTEXT * self._hop :], _DAC_CONTEXT
        yield self._codes(np.pad(held, (0, -len(held) % self._hop)))[given:]

    @torch.inference_mode()
    def _codes(self, samples: Floats) -> Array:
        encoded = self._model.encode(torch.tensor(samples, device=self.device.name)[None, None], self._codebooks)
        codes: Array = encoded.audio_codes[0].T.cpu().numpy()
        return codes


class Decoder:
    def __init__(self, model: Path, kind: str) -> None:
        self._is_mimi, self._model = kind == "mimi", pretrained(f"{kind.title()}Model", model)
        self._hop = (read_config(model, MimiConfig) if self._is_mimi else read_config(model, DacConfig)).hop

    def __call__(self, codes: Array) -> Iterator[Floats]:
        """The samples of [frames, codebooks], in pieces."""
        step, before, after = (
            (_MIMI_FRAMES, _MIMI_CONTEXT, 0) if self._is_mimi else (_DAC_FRAMES, _DAC_CONTEXT, _DAC_CONTEXT)
        )
        for first in range(0, len(codes), step):
            start, length = min(first, before) * self._hop, len(codes[first : first + step]) * self._hop
            samples = self._samples(codes[max(0, first - before) : first + step + after])[start : start + length]
            yield np.pad(samples, (0, length - len(samples)))  # DAC's odd strides lose a few

    @torch.inference_mode()
    def _samples(self, codes: Array) -> Any:
        return self._model.decode(audio_codes=torch.tensor(codes).long().T[None]).audio_values.flatten().numpy()
