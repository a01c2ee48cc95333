"""The borders between sounds. A CTC model marks a moment of each letter, and the levels tell how far a word reaches."""

import bisect
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from khumbu.arrays import Floats
from khumbu.longform.tokens import Sound

# In ticks.
_LEAST_PAUSE, _SURE_PAUSE, _BRIEF_SOUND = 10, 20, 25  # a stop such as t is silent for less than the first
_MOST_REACH, _FADING = 25, 4  # of a word beyond its marks, and into the quiet
_LONGEST_GAP = 45  # between marks, in fluent speech
_USUAL_BEFORE, _USUAL_AFTER = 8, 15
_NEARBY = 500
_A_RISE = 0.6
# In decibels.
_LEAST_ABOVE_THE_FLOOR, _WIDEST_RANGE = 5, 55
_QUIET_SHARE, _STRONG_SHARE = 0.3, 0.55  # of the range nearby; a breath lies between them


class Border(NamedTuple):
    """Before a sound."""

    pause: int  # 0 in fluent speech
    latest_end: int  # of a segment that ends here
    earliest_start: int
    onset: int | None = None  # where one word gives way to the next, if no real pause parts them
    is_a_turn: bool = False  # another voice takes over here
    crossing: float = 0.0  # the cost of keeping it inside a segment, where another voice may take over


class _Run(NamedTuple):
    """Of quiet."""

    start: int
    end: int
    is_inside: bool  # short, and before a strong sound: maybe a stop, as before the last sound of `charge`


def _quiet_runs(decibels: Floats) -> list[_Run]:
    smooth = ndimage.uniform_filter1d(decibels, 5)
    peak = ndimage.maximum_filter1d(smooth, _NEARBY)
    floor = np.maximum(ndimage.minimum_filter1d(smooth, _NEARBY), peak - _WIDEST_RANGE)
    above, width = ndimage.median_filter(decibels, 3) - floor, peak - floor
    is_quiet, is_strong = (
        above < np.maximum(_QUIET_SHARE * width, _LEAST_ABOVE_THE_FLOOR),
        above > _STRONG_SHARE * width,
    )
    runs = np.flatnonzero(np.diff(np.r_[False, is_quiet, False])).reshape(-1, 2)
    return [
        _Run(start, end, end - start < _SURE_PAUSE and bool(is_strong[end : end + _LEAST_PAUSE].any()))
        for start, end in runs[runs[:, 1] - runs[:, 0] >= _LEAST_PAUSE].tolist()
    ]


def settle_borders(sounds: list[Sound], decibels: Floats, are_marks: bool) -> list[Border]:
    """Moves the sounds' ends to where they are. Gives a border before each, and one after the last."""
    runs, length, borders = _quiet_runs(decibels), len(decibels), []
    starts, ends = [run.start for run in runs], [run.end for run in runs]
    lags: list[int] = []  # of a word's first mark behind its sound, where a pause shows that
    lefts, rights = [0, *(sound.end for sound in sounds)], [*(sound.start for sound in sounds), length]
    for place, (left, right) in enumerate(zip(lefts, rights, strict=True)):
        quiet = runs[bisect.bisect_right(ends, left) : bisect.bisect_left(starts, right)]
        end, start, border = _between(left, max(left, right), quiet, are_marks)
        if border.pause >= _SURE_PAUSE and 0 < place < len(sounds):
            lags.append(right - start)
        if not place:  # the recording's own ends are as good as pauses
            start = start if border.pause else 0
            border = Border(_SURE_PAUSE, 0, border.earliest_start * (start > _MOST_REACH))
        if place == len(sounds):
            end = end if border.pause else length
            border = Border(_SURE_PAUSE, length if length - left < _LONGEST_GAP else border.latest_end, length)
        if place:
            sounds[place - 1].end = max(end, sounds[place - 1].start)
        if place < len(sounds):
            sounds[place].start = start
        borders.append(border)
    fluent = [at for at in range(1, len(sounds)) if are_marks and borders[at].pause < _LEAST_PAUSE]
    if fluent:
        # The search between two marks reaches back so far that its middle is, on average, as late as after a pause.
        gaps = [rights[at] - lefts[at] for at in fluent]
        reach, changes = max(0, round(2 * np.mean(lags) - np.mean(gaps))) if lags else 0, _changes(decibels)
        for at in fluent:
            borders[at] = borders[at]._replace(
                onset=_onset(changes, max(0, lefts[at] - reach), max(lefts[at], rights[at]))
            )
    return borders


def _changes(decibels: Floats) -> Floats:
    """At each tick's start. A rise counts less, since a stop such as p begins where it closes, before its burst."""
    padded = np.pad(decibels, 2, "edge") if len(decibels) else np.zeros(4, np.float32)
    rises = (padded[2:-1] + padded[3:] - padded[:-3] - padded[1:-2]) / 2
    return np.where(rises > 0, _A_RISE * rises, -rises) + np.float32(0.5)


def _onset(changes: Floats, first: int, last: int) -> int:
    """The middle of the change in level between two words' marks."""
    weights = np.cumsum(changes[first : last + 1] * np.hanning(last - first + 3)[1:-1][: len(changes) - first])
    return first + int(np.searchsorted(weights, weights[-1] / 2))


def _between(left: int, right: int, quiet: list[_Run], are_marks: bool) -> tuple[int, int, Border]:
    """The end of one sound and the start of the next."""
    if not quiet and right - left <= (_LONGEST_GAP if are_marks else _LEAST_PAUSE):
        at = (left + right) // 2
        return at, at, Border(0, at, at)
    # Where something else sounds on, as music does, the levels tell nothing.
    end, start = left + _USUAL_AFTER * are_marks, right - _USUAL_BEFORE * are_marks
    latest, earliest = end + _USUAL_AFTER, start - _USUAL_BEFORE
    after = [run for run in quiet if not run.is_inside and run.end > left + _LEAST_PAUSE] or quiet
    if after and after[0].start <= left + _LONGEST_GAP:
        if after[0].start <= left + _MOST_REACH:  # or else a breath follows the word
            end = max(left, after[0].start + _FADING)
        latest = max(run.end for run in quiet if run.start <= after[0].end + _BRIEF_SOUND)
    if quiet and quiet[-1].end >= right - _MOST_REACH:
        start = min(right, quiet[-1].end - _FADING)
        earliest = min(run.start for run in quiet if run.end >= quiet[-1].start - _BRIEF_SOUND)
    if end > start:
        end = start = min(max(left, (end + start) // 2), right)
    middle = (end + start) // 2
    return end, start, Border(start - end, max(end, min(latest, middle)), min(start, max(earliest, middle)))
