"""A CTC model's pass over a stretch, with the tuned teacher."""

from pathlib import Path

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.longform.aligners import letters_by_id
from khumbu.longform.recognition import (
    BLANK,
    CHOICES,
    MOST_COST,
    RATE,
    TICKS,
    TICKS_A_FRAME,
    Recognition,
    levels_of,
    packed_costs,
)
from khumbu.longform.recognizer import samples_between
from khumbu.longform.windows import windows_of
from khumbu.models.device import Device
from khumbu.teachers.table import load_teacher

_CONTEXT_SECONDS = 1
_HOP = RATE // TICKS * TICKS_A_FRAME


class CtcRecognizer:
    def __init__(self, folder: Path, precision: str, device: Device) -> None:
        self._model, letters = load_teacher(folder, None, precision, device), letters_by_id(folder, str(folder))
        self._ids, self._codes = np.array(list(letters)), np.array(list(map(ord, letters.values())), np.uint32)
        self._batch = 64 if device.is_gpu else 3

    def recognize(self, path: str, start: int, end: int | None, language: str) -> Recognition:
        lead = min(start, _CONTEXT_SECONDS)
        samples = samples_between(path, start - lead, end and end + _CONTEXT_SECONDS)
        own = samples[lead * RATE : end and (end - start + lead) * RATE]
        by_frame = np.pad(samples, (0, -len(samples) % _HOP)).reshape(-1, _HOP)
        letters = np.full((len(by_frame), CHOICES), BLANK, np.uint32)
        costs = np.zeros(letters.shape, np.float32)
        windows = list(windows_of(Recognition(levels_of(samples)).decibels)) if len(own) else []
        for at in range(0, len(windows), self._batch):
            batch = windows[at : at + self._batch]
            waves = [np.pad(by_frame[window.frames].ravel(), (0, _HOP), "edge") for window in batch]
            for window, logits in zip(batch, self._model.batch(waves), strict=True):
                frames = window.frames[window.own]
                letters[frames], costs[frames] = self._likeliest(logits[window.own])
        kept = slice(first := lead * RATE // _HOP, first + -(-len(own) // _HOP))
        return Recognition(levels_of(own), letters[kept].tobytes(), packed_costs(costs[kept]))

    def _likeliest(self, logits: Floats) -> tuple[Array, Floats]:
        costs = logits.max(1, keepdims=True) - logits
        of_letters = np.pad(costs[:, self._ids], ((0, 0), (0, CHOICES)), constant_values=MOST_COST)
        kept = np.argpartition(of_letters, CHOICES - 1)[:, : CHOICES - 1]
        blank = np.delete(costs, self._ids, 1).min(1)
        letters = np.c_[np.full(len(costs), BLANK), np.pad(self._codes, (0, CHOICES))[kept]]
        return letters, np.c_[blank, np.take_along_axis(of_letters, kept, 1)]
