"""The pieces in which a CTC model takes a stretch.

Attention grows with the square of a piece's length, so they are short. They end in pauses, where they need no
overlap, and leave out the middle of each silence.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from khumbu.arrays import Array, Floats
from khumbu.longform.recognition import TICKS_A_FRAME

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
