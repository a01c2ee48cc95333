"""Turns, by pyannote's segmentation model, which tells up to three voices apart within ten seconds.

Its numbers for them hold in one window alone. Windows overlap, so a voice is followed from each to the next as a track.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from khumbu.arrays import Array, Floats
from khumbu.models.onnx import open_session
from khumbu.speakers.turns import OVERLAP, RATE, SAMPLES_A_TICK, TICKS, Turn

_HOP, _FIELD = 270, 991  # samples between its frames, and in each
_WINDOW, _STEP_FRAMES, _BATCH = 10 * RATE, 148, 4
# Which voices speak in each of its classes.
_POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)
_LEAST_SHARED_FRAMES, _LEAST_FRAMES = 10, 6
# Probabilities. The model is shy of a second voice, so where it hears one overlap clearly, faint ones count too.
_CLEAR_OVERLAP, _FAINT_OVERLAP = 1 / 3, 0.1
_OVERLAP_MARGIN, _OVERLAP_GAP = 15, 90  # in frames
_SILENT = -3


class Segmentation:
    def __init__(self, path: Path) -> None:
        self._run = open_session(path, np.zeros((1, 1, RATE), np.float32), 3, "pyannote's segmentation model in ONNX")

    def classes(self, windows: Floats) -> Floats:
        """[windows, frames, classes]: the probabilities of who speaks."""
        probabilities: Floats = np.exp(self._run(windows[:, None]))
        return probabilities

    def turns(self, samples: Floats) -> list[Turn]:
        """In order, and without silence. Each has the number of its track, or OVERLAP."""
        if len(samples) < 2 * _FIELD:
            return []
        states = self._states(samples)
        borders = np.flatnonzero(np.diff(states, prepend=_SILENT - 1, append=_SILENT - 1))
        ticks = np.rint((borders * _HOP + (_FIELD - _HOP) / 2) / SAMPLES_A_TICK).astype(int)
        ticks[0], ticks[-1] = 0, len(samples) // SAMPLES_A_TICK
        return [
            Turn(int(start), int(end), int(state))
            for start, end, state, frames in zip(ticks, ticks[1:], states[borders[:-1]], np.diff(borders), strict=False)
            if state != _SILENT and frames >= _LEAST_FRAMES
        ]

    def _states(self, samples: Floats) -> Array:
        """For each frame its track, OVERLAP or _SILENT, by a vote of the windows. A window's edges count least."""
        length = min(len(samples), _WINDOW)
        last = (len(samples) - length) // _HOP
        firsts, count = [*range(0, last, _STEP_FRAMES), last], last + _WINDOW // _HOP
        voices, tracks, end = np.zeros((count, 3), np.float32), np.zeros((count, 0), np.float32), 0
        for at in range(0, len(firsts), _BATCH):
            own = firsts[at : at + _BATCH]
            windows = np.stack([samples[first * _HOP :][:length] for first in own])
            for first, classes in zip(own, self.classes(windows), strict=True):
                frames = slice(first, end := first + len(classes))
                weights = np.hanning(len(classes) + 2)[1:-1, None].astype(np.float32) + np.float32(0.01)
                voices[frames] += weights * np.add.reduceat(classes, [0, 1, 4], 1)
                tracks = _followed(tracks, frames, classes @ _POWERSET, weights)
        if not tracks.size:
            return np.full(end, _SILENT)
        silent, _, several = (voices / (voices.sum(1, keepdims=True) + 1e-9)).T
        # It hears only the middle of an overlap, and between two that are close the second voice rarely stops.
        least = _FAINT_OVERLAP if several.max() > _CLEAR_OVERLAP else _CLEAR_OVERLAP
        widened = ndimage.maximum_filter1d(several > least, 2 * _OVERLAP_MARGIN + _OVERLAP_GAP + 1)
        is_overlap = ndimage.minimum_filter1d(widened, _OVERLAP_GAP + 1)
        states: Array = np.select([is_overlap, silent > 0.5], [OVERLAP, _SILENT], tracks.argmax(1))[:end]
        return states

    def seconds_of_others(self, samples: Floats) -> float:
        """Of all but the track that speaks most."""
        turns = np.array(self.turns(samples), int).reshape(-1, 3)
        seconds = np.bincount(turns[:, 2] - OVERLAP, turns[:, 1] - turns[:, 0], minlength=2) / TICKS
        return float(seconds.sum() - seconds[1:].max())

    def are_one_voice(self, first: Floats, second: Floats) -> bool:
        """It hears the two after each other. That is less sure than an embedding, but needs no other model."""
        first, second = (each[: _WINDOW // 2] / (each[: _WINDOW // 2].std() + 1e-9) for each in (first, second))
        activity, border = self.classes(0.05 * np.r_[first, second][None])[0] @ _POWERSET, len(first) // _HOP
        return bool(activity[:border].sum(0).argmax() == activity[border:].sum(0).argmax())


def _followed(tracks: Floats, frames: slice, activity: Floats, weights: Floats) -> Floats:
    """Adds a window's voices to the tracks that they share the most frames with, or else to new ones."""
    speaks = activity > 0.5
    shares = (
        tracks[frames] / (tracks[frames].sum(1, keepdims=True) + 1e-9) * (tracks[frames].max(1, initial=0) > 0)[:, None]
    )
    shared = speaks.T.astype(np.float32) @ shares
    chosen = dict(zip(*linear_sum_assignment(-shared), strict=True))
    for voice in np.flatnonzero(speaks.sum(0) >= _LEAST_FRAMES):
        if voice not in chosen or shared[voice, chosen[voice]] < _LEAST_SHARED_FRAMES:
            chosen[voice], tracks = tracks.shape[1], np.pad(tracks, ((0, 0), (0, 1)))
        tracks[frames, chosen[voice]] += weights[:, 0] * activity[:, voice] * speaks[:, voice]
    return tracks
