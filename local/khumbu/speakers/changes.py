"""Pauses at which the voice may change, though the segmentation model hears none. It needs no speaker model.

That model misses a third of the changes between like voices. The spectra on both sides of the pause show most of those.
They also differ at one pause in five of a single voice, so a segment should end there, but need not.
"""

import itertools
from collections.abc import Iterable
from functools import cache

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.features.fbank import Fbank
from khumbu.speakers.turns import OVERLAP, Turn

_TICKS_COMPARED, _LEAST_PAUSE = 150, 10
_LEAST_VARIANCE, _LEAST_DIFFERENCE = 0.2, 200
_fbank = cache(Fbank)


def likely_changes(pieces: list[Turn], samples: Floats) -> list[int]:
    """The middles of those pauses, in ticks."""
    runs = [list(run) for track, run in itertools.groupby(pieces, lambda each: each.voice) if track != OVERLAP]
    if not any(run[1:] for run in runs):
        return []
    spectra, found = _fbank()(samples), []
    spectra -= spectra.mean(1, keepdims=True)  # one voice may be loud or soft
    for run in runs:
        ticks = [np.arange(each.start, min(each.end, len(spectra))) for each in run]
        for at, (before, after) in enumerate(itertools.pairwise(run), 1):
            sides = _nearest(each[::-1] for each in reversed(ticks[:at])), _nearest(ticks[at:])
            if (
                after.start - before.end >= _LEAST_PAUSE
                and _difference(*(spectra[s] for s in sides)) > _LEAST_DIFFERENCE
            ):
                found.append((before.end + after.start) // 2)
    return found


def _nearest(ticks: Iterable[Array]) -> Array:
    return np.fromiter(itertools.islice(itertools.chain.from_iterable(ticks), _TICKS_COMPARED), int)


def _difference(first: Floats, second: Floats) -> float:
    """Hotelling's statistic. Neighbouring frames are much alike, so it grows more slowly than their number."""
    if not (len(first) and len(second)):
        return 0.0
    shift, centred = first.mean(0) - second.mean(0), np.r_[first - first.mean(0), second - second.mean(0)]
    covariance = centred.T @ centred / len(centred) + _LEAST_VARIANCE * np.eye(len(shift))
    return float(shift @ np.linalg.solve(covariance, shift) * (len(first) * len(second) / len(centred)) ** 0.7)
