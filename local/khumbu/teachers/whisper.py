"""Whisper as a teacher: its encoder stopped at a layer, and the whole model for its transcripts.

It was trained on 30 s at a time, and every frame attends to the silence that pads a shorter clip. So that is
computed too.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor

from khumbu.arrays import Array, Floats
from khumbu.models.device import Device
from khumbu.models.products import Products
from khumbu.models.weights import Weights, pretrained
from khumbu.table.extractor import Extractor
from khumbu.teachers.config import TeacherConfig, read_whisper_config
from khumbu.teachers.layers import Layers
from khumbu.teachers.loops import runs_in_a_loop
from khumbu.teachers.teacher import Teacher

_SECONDS, _RATE = 30, 16000


class _Block:
    def __init__(self, config: TeacherConfig, layers: Layers, module: str) -> None:
        self._heads, self._products = config.num_attention_heads, layers.products
        self._norms = [layers.norm(f"{module}.{name}_layer_norm") for name in ("self_attn", "final")]
        self._project = layers.linear(*(f"{module}.self_attn.{name}_proj" for name in "qkv"))
        self._merge_heads = layers.linear(f"{module}.self_attn.out_proj")
        self._widen, self._narrow = layers.linear(f"{module}.fc1", activation="gelu"), layers.linear(f"{module}.fc2")

    def __call__(self, x: Tensor, wanted: int) -> Tensor:
        """Gives the first frames, having attended to all."""
        projected = self._products.by_rows(lambda rows: self._project(self._norms[0](rows)), x)
        query, key, value = projected.view(len(x), 3, self._heads, -1).permute(1, 2, 0, 3)
        mixed = self._products.long_attention(query[:, :wanted], key, value).transpose(0, 1).reshape(wanted, -1)
        return self._products.by_rows(self._finish, x[:wanted], mixed)

    def _finish(self, x: Tensor, mixed: Tensor) -> Tensor:
        x = x + self._merge_heads(mixed)
        return x + self._narrow(self._widen(self._norms[1](x)))


class _Encoder:
    def __init__(self, config: TeacherConfig, layers: Layers, layer: int) -> None:
        self._config, self._positions = config, layers["encoder.embed_positions.weight"]
        kernels = [layers.kernel(f"encoder.conv{number}") for number in (1, 2)]
        self._convs = [
            products.conv(kernels[stride - 1], layers.bias(f"encoder.conv{stride}"), stride, "gelu")
            for stride, products in enumerate((layers.products.exact(), layers.products), 1)
        ]
        self._log_mel = transformers.WhisperFeatureExtractor(feature_size=kernels[0].shape[1])
        self._blocks = [_Block(config, layers, f"encoder.layers.{number}") for number in range(layer)]

    def __call__(self, clips: list[Tensor]) -> list[Tensor]:
        return list(map(self._encoded, clips))

    def _encoded(self, samples: Tensor) -> Tensor:
        features = self._log_mel(
            samples.cpu().numpy(), sampling_rate=_RATE, return_tensors="pt", device=str(samples.device)
        )
        x = features.input_features[0].T.to(samples.device)
        for conv in self._convs:
            x = conv(F.pad(x, (0, 0, 1, 1)).contiguous())
        x = x + self._positions
        for block in self._blocks[:-1]:
            x = block(x, len(x))
        return self._blocks[-1](x, self._config.num_frames(len(samples))).float()


class WhisperTeacher(Teacher):
    whole_seconds = _SECONDS

    def __init__(self, folder: Path, layer: int, precision: str = "float32", device: Device | None = None) -> None:
        self.folder, self.config, self.device = folder, read_whisper_config(folder, str(folder)), device or Device.cpu()
        self.sampling_rate, self.min_samples, self.batch_seconds = _RATE, 1, _SECONDS
        self._network = _Encoder(
            self.config, Layers(Weights(folder, "model."), Products(self.device, precision)), layer
        )


class WhisperTranscriber(Extractor):
    """transformers' greedy search. It needs the language, so the frames are the samples, and `words` works."""

    sampling_rate, min_samples = _RATE, 1

    def __init__(self, folder: Path, device: Device) -> None:
        self.device, self._processor = device, transformers.WhisperProcessor.from_pretrained(folder)
        self._model = pretrained("WhisperForConditionalGeneration", folder).to(device.name)

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        return iter(blocks)

    def words(self, pieces: Iterable[Array], language: str = "") -> list[str]:
        return self.transcript(pieces, language)[0]

    @torch.inference_mode()
    def transcript(self, pieces: Iterable[Array], language: str = "") -> tuple[list[str], float]:
        """With the geometric mean of its tokens' probabilities. It detects the language, unless it knows this one."""
        is_long = len(samples := np.concatenate(list(pieces))) > _SECONDS * _RATE
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        inputs = self._processor(samples, sampling_rate=_RATE, return_tensors="pt", return_attention_mask=True, **whole)
        config, prompt = self._model.generation_config, {}
        if getattr(config, "is_multilingual", False):
            prompt = {"task": "transcribe", "language": language if f"<|{language}|>" in config.lang_to_id else None}
        chosen: list[float] = []

        def note(_: Tensor, scores: Tensor) -> Tensor:
            chosen.append(float(scores.log_softmax(1).max()))
            return scores

        prompt |= {"return_timestamps": is_long, "logits_processor": transformers.LogitsProcessorList([note])}  # type: ignore[dict-item]
        tokens = self._model.generate(**inputs.to(self.device.name), **prompt)[0]
        text: str = self._processor.tokenizer.decode(tokens.tolist(), skip_special_tokens=True)
        # It is very sure of each token of a loop.
        return text.split(), 0.0 if runs_in_a_loop(tokens.tolist()) else float(np.exp(np.mean(chosen or [0.0])))


def load_whisper(folder: Path, layer: int | None, precision: str, device: Device) -> Extractor:
    return WhisperTeacher(folder, layer, precision, device) if layer else WhisperTranscriber(folder, device)
