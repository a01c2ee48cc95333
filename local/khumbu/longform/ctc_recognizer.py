"""A CTC model's pass over a stretch, with the tuned teacher.

Attention grows with the square of a piece's length, so the model takes short ones. They end in pauses, where they need
no overlap, and leave out the middle of each silence.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from khumbu.arrays import Array, Floats
from khumbu.longform.models import letters_by_id
from khumbu.longform.recognition import (
    BLANK,
    CHOICES,
    MOST_COST,
    RATE,
    TICKS,
    TICKS_A_FRAME,
    Recognition,
    RecognizedWord,
    levels_of,
    packed_costs,
)
from khumbu.longform.recognizer import samples_between
from khumbu.models.device import Device
from khumbu.teachers.ctc import CtcVocabulary
from khumbu.teachers.table import load_teacher

# In frames.
_SHORTEST, _LONGEST, _CONTEXT = 150, 400, 30
_MARGIN, _NEARBY = 7, 250
# In decibels. A distant speaker is as far under the peak as silence is, but not as near the floor.
_MOST_ABOVE_THE_FLOOR, _LEAST_UNDER_THE_PEAK, _DEEPEST_FLOOR = 12, 30, 60
_PAUSE, _LEAST_RANGE = 0.4, 25  # of the way from the floor to the peak; steady sound has no pauses


class Window(NamedTuple):
    frames: Array  # their numbers, rising
    own: slice  # of those; the others only give context


def windows_of(decibels: Floats) -> Iterator[Window]:
    levels = np.maximum.reduceat(ndimage.median_filter(decibels, 3), np.arange(0, len(decibels), TICKS_A_FRAME))
    peak = ndimage.maximum_filter1d(levels, _NEARBY)
    floor = np.maximum(ndimage.minimum_filter1d(levels, _NEARBY), peak - _DEEPEST_FLOOR)
    loudest_near = ndimage.maximum_filter1d(levels, 2 * _MARGIN + 1)
    is_silent = (loudest_near < np.minimum(floor + _MOST_ABOVE_THE_FLOOR, peak - _LEAST_UNDER_THE_PEAK)) | (peak == 0)
    frames = np.flatnonzero(~is_silent)
    skipped = np.diff(frames, prepend=-1) - 1
    loudness = ((ndimage.maximum_filter1d(levels, _MARGIN) - peak) / np.maximum(peak - floor + 1, _LEAST_RANGE) + 1)[
        frames
    ]
    merits = np.r_[np.where(skipped, skipped, _PAUSE - loudness), 0]
    first = 0
    while first < len(frames):
        end = len(frames)
        if end - first > _LONGEST:
            end = first + _SHORTEST + int(merits[first + _SHORTEST : min(first + _LONGEST, end - _SHORTEST)].argmax())
        before, after = (0 if merits[at] > 0 else _CONTEXT for at in (first, end))
        before = min(before, first)
        yield Window(frames[first - before : end + after], slice(before, before + end - first))
        first = end


_CONTEXT_SECONDS, _LONGEST_GAP = 1, 50
_HOP = RATE // TICKS * TICKS_A_FRAME


class CtcRecognizer:
    def __init__(self, folder: Path, precision: str, device: Device, transcribes: bool = False) -> None:
        self._model, letters = load_teacher(folder, None, precision, device), letters_by_id(folder, str(folder))
        self._ids, self._codes = np.array(list(letters)), np.array(list(map(ord, letters.values())), np.uint32)
        known = CtcVocabulary(folder, self._model.config.pad_token_id).ids if transcribes else {}
        self._texts = {number: text for text, number in known.items() if len(text) == 1}
        self._batch = 64 if device.is_gpu else 3

    def recognize(self, path: str, start: int, end: int | None, language: str) -> Recognition:
        lead = min(start, _CONTEXT_SECONDS)
        samples = samples_between(path, start - lead, end and end + _CONTEXT_SECONDS)
        return self.of_samples(samples, start, end, lead)

    def of_samples(self, samples: Floats, start: int = 0, end: int | None = None, lead: int = 0) -> Recognition:
        """They begin `lead` seconds before `start`."""
        own = samples[lead * RATE : end and (end - start + lead) * RATE]
        by_frame = np.pad(samples, (0, -len(samples) % _HOP)).reshape(-1, _HOP)
        letters = np.full((len(by_frame), CHOICES), BLANK, np.uint32)
        costs = np.zeros(letters.shape, np.float32)
        best, sureness = np.full(len(by_frame), -1), np.ones(len(by_frame))
        windows = list(windows_of(Recognition(levels_of(samples)).decibels)) if len(own) else []
        for at in range(0, len(windows), self._batch):
            batch = windows[at : at + self._batch]
            waves = [np.pad(by_frame[window.frames].ravel(), (0, _HOP), "edge") for window in batch]
            for window, logits in zip(batch, self._model.batch(waves), strict=True):
                frames = window.frames[window.own]
                letters[frames], costs[frames] = self._likeliest(logits[window.own])
                best[frames], sureness[frames] = logits[window.own].argmax(1), softmax(logits[window.own], 1).max(1)
        kept = slice(first := lead * RATE // _HOP, first + -(-len(own) // _HOP))
        origin = (start - lead) * TICKS
        words = [
            RecognizedWord(f" {text}", origin + low * TICKS_A_FRAME, origin + high * TICKS_A_FRAME, sure)
            for text, low, high, sure in self._words(best, sureness)
            if kept.start <= low < kept.stop
        ]
        return Recognition(levels_of(own), letters[kept].tobytes(), packed_costs(costs[kept]), words)

    def _words(self, best: Array, sureness: Array) -> Iterator[tuple[str, int, int, float]]:
        """Each with its frames, and the mean probability of its letters. A long gap parts words as a space does."""
        frames = np.flatnonzero(np.isin(best, list(self._texts)))
        is_space = np.array([self._texts[each] == " " for each in best[frames].tolist()], bool)
        for own in np.split(frames, np.flatnonzero(np.diff(is_space) | (np.diff(frames) > _LONGEST_GAP)) + 1):
            if text := "".join(self._texts[best[at]] for at in own if at == own[0] or best[at] != best[at - 1]).strip():
                yield text, int(own[0]), int(own[-1]) + 1, round(float(sureness[own].mean()), 3)

    def _likeliest(self, logits: Floats) -> tuple[Array, Floats]:
        costs = logits.max(1, keepdims=True) - logits
        of_letters = np.pad(costs[:, self._ids], ((0, 0), (0, CHOICES)), constant_values=MOST_COST)
        kept = np.argpartition(of_letters, CHOICES - 1)[:, : CHOICES - 1]
        blank = np.delete(costs, self._ids, 1).min(1)
        letters = np.c_[np.full(len(costs), BLANK), np.pad(self._codes, (0, CHOICES))[kept]]
        return letters, np.c_[blank, np.take_along_axis(of_letters, kept, 1)]
