"""A student as its run's record describes it, and its features."""

from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from khumbu.arrays import Array
from khumbu.asr import runtime
from khumbu.asr.architecture import Architecture
from khumbu.errors import UserError
from khumbu.training.folder import RunFolder, read_record

if TYPE_CHECKING:
    from khumbu.asr.model import DeepSpeech2
    from khumbu.features.fbank import Fbank


class Student(msgspec.Struct):
    architecture: Architecture
    features: dict[str, Any]  # kind, bins, subtract_own_mean, mean and deviation
    tokens: int

    @staticmethod
    def of(folder: RunFolder) -> "Student":
        if not (record := read_record(folder)):
            raise UserError(f"{folder.record} is missing. Name the folder of a training run.")
        return msgspec.convert(record.model, Student)

    def build(self, dropout: float = 0.0) -> "DeepSpeech2":
        from khumbu.asr.model import DeepSpeech2

        return DeepSpeech2(self.architecture, self.features["bins"], self.tokens, dropout)

    def trained(self, folder: RunFolder, checkpoint: str) -> "DeepSpeech2":
        """Without the head for distillation."""
        from khumbu.training import checkpoints

        model, weights = self.build(), checkpoints.load(folder.checkpoint(checkpoint))["model"]
        model.load_state_dict({name: weights[f"student.{name}"] for name in model.state_dict()})
        return model.eval().requires_grad_(False)


def computed_features(samples: Array, kind: str, bins: int) -> Array:
    return _fbank(bins)(samples) if kind == "fbank" else runtime.spectrogram(samples)


@cache
def _fbank(bins: int) -> "Fbank":
    from khumbu.features.fbank import Fbank

    return Fbank(bins)
