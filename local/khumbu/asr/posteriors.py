"""The student's log-probabilities for a clip. They are stored, so that any search can be tried on them."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from khumbu.arrays import Array, Floats
from khumbu.asr import runtime
from khumbu.asr.student import Student, computed_features
from khumbu.models.device import Device
from khumbu.table.extractor import Extractor
from khumbu.training.folder import RunFolder

_LEAST_LOG_PROB = -100.0


class Posteriors(Extractor):
    """float16 [frames, tokens]."""

    sampling_rate = runtime.RATE

    def __init__(self, folder: Path, checkpoint: str, device: Device | None = None) -> None:
        self._student, self.device = Student.of(RunFolder(folder)), device or Device.cpu()
        self._model = self._student.trained(RunFolder(folder), checkpoint).to(self.device.name)
        self.min_samples = (self._student.architecture.least_frames + 2) * runtime.HOP
        self.batch_seconds = math.inf if self.device.is_gpu else 0

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        return iter(self.batch([np.concatenate(list(blocks))]))

    def batch(self, waves: list[Floats]) -> list[Array]:
        form = self._student.features
        features = [runtime.normalised(computed_features(wave, form["kind"], form["bins"]), form) for wave in waves]
        padded = pad_sequence(list(map(torch.from_numpy, features)), batch_first=True).to(self.device.name)
        output = self._model(padded, torch.tensor(list(map(len, features)), device=self.device.name))
        log_probs = output.log_probs.clamp(min=_LEAST_LOG_PROB).half().cpu().numpy()
        return [own[:length] for own, length in zip(log_probs, output.lengths.tolist(), strict=True)]
