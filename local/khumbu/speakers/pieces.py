"""Cutting turns into short pieces at their pauses.

The segmentation model misses many changes between like voices. Those nearly always come in a pause, so pieces that
hold no pause have one voice, and their embeddings can tell the changes.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from khumbu.arrays import Floats
from khumbu.speakers.turns import OVERLAP, SAMPLES_A_TICK, Turn

# In ticks.
_LEAST_PAUSE, _SHORTEST, _LONGEST, _NEARBY = 15, 40, 250, 200
_UNDER_THE_PEAK = 25  # in decibels


def pieces_of(turns: list[Turn], samples: Floats) -> list[Turn]:
    by_tick = samples[: len(samples) - len(samples) % SAMPLES_A_TICK].reshape(-1, SAMPLES_A_TICK)
    powers = np.square(by_tick[:, 1:] - np.float32(0.9) * by_tick[:, :-1]).mean(1)
    levels = 10 * np.log10(ndimage.uniform_filter1d(powers, 3).clip(1e-12))
    is_quiet = levels < ndimage.maximum_filter1d(levels, _NEARBY) - _UNDER_THE_PEAK
    is_pause = ndimage.binary_opening(is_quiet, np.ones(_LEAST_PAUSE, bool))
    pieces: list[Turn] = []
    for turn in turns:
        if turn.voice == OVERLAP:
            pieces.append(turn)
            continue
        runs = turn.start + np.flatnonzero(np.diff(np.r_[False, ~is_pause[turn.start : turn.end], False]))
        for start, end in _without_short_ones(runs.reshape(-1, 2).tolist()):
            pieces += (Turn(*span, turn.voice) for span in _short_enough(start, end, levels))
    return pieces


def _without_short_ones(spans: list[list[int]]) -> list[list[int]]:
    """Each joins the neighbour that is nearer."""
    while len(spans) > 1 and (lengths := np.diff(spans).ravel()).min() < _SHORTEST:
        at, gaps = int(lengths.argmin()), np.r_[np.inf, np.diff(np.ravel(spans))[1::2], np.inf]
        first = at - int(gaps[at] <= gaps[at + 1])
        spans[first : first + 2] = [[spans[first][0], spans[first + 1][1]]]
    return spans


def _short_enough(start: int, end: int, levels: Floats) -> Iterator[tuple[int, int]]:
    if end - start <= _LONGEST:
        yield start, end
        return
    low, high = start + _LONGEST // 3, end - _LONGEST // 3
    at = low + int(ndimage.uniform_filter1d(levels[low:high], 8).argmin())
    yield from _short_enough(start, at, levels)
    yield from _short_enough(at, end, levels)
