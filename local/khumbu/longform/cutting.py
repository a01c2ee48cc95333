"""Choosing segments: as many words as can be kept, cut in pauses and at the ends of sentences."""

import itertools
import math
from typing import NamedTuple

from khumbu.longform.pauses import Border
from khumbu.longform.recognition import TICKS
from khumbu.longform.tokens import Sound, ends_clause, ends_sentence

LEAST_CONFIDENCE, POOR = 0.45, "low confidence"
_MOST_POOR_WORDS = 2  # in a row; more must not hide in the mean of a long segment
_MARGIN, _WIDEST_MARGIN = 30, 60  # in ticks; the second where a segment would be too short
_LONG_PAUSE, _LONGEST_PAUSE = 150, 300  # inside a segment
# Costs, in seconds of speech lost. Those of a border count for each segment that has it.
_IN_FLUENT_SPEECH, _IN_A_BREATH, _IN_A_PAUSE, _AT_A_CLAUSE, _AT_A_SENTENCE = 2.5, 0.4, 0.1, 0.04, -0.02
_CLEAR_PAUSE, _OVER_A_LONG_PAUSE, _LEAST_WORTH = 15, 0.3, 0.3


class Piece(NamedTuple):
    first: int  # among the sounds
    end: int
    start_tick: int
    end_tick: int
    confidence: float


def _is_placed_by_guess(sound: Sound | None) -> bool:
    return sound is not None and sound.place >= 0 and sound.fault != POOR and sound.confidence < LEAST_CONFIDENCE


def _cost_of(border: Border, before: Sound | None, after: Sound | None) -> float:
    if not border.pause and border.is_a_turn and not (_is_placed_by_guess(before) or _is_placed_by_guess(after)):
        return _IN_A_BREATH
    if not border.pause:
        return math.inf if _is_placed_by_guess(before) or _is_placed_by_guess(after) else _IN_FLUENT_SPEECH
    if before is None or before.fault:
        return 0.0 if border.pause >= _CLEAR_PAUSE else _IN_A_BREATH
    if ends_sentence(before.text):
        return _AT_A_SENTENCE if border.pause >= _CLEAR_PAUSE else _IN_A_PAUSE
    if border.pause < _CLEAR_PAUSE:
        return _IN_A_BREATH
    return _AT_A_CLAUSE if ends_clause(before.text) else _IN_A_PAUSE


def choose(sounds: list[Sound], borders: list[Border], least: float, most: float) -> list[Piece]:
    for is_poor, group in itertools.groupby(sounds, lambda sound: sound.confidence < LEAST_CONFIDENCE):
        if is_poor and len(run := list(group)) > _MOST_POOR_WORDS:
            for sound in run:
                sound.fault = POOR
    shortest, longest = math.ceil(least * TICKS), math.floor(most * TICKS)
    cutting = list(map(_cost_of, borders, [None, *sounds], [*sounds, None]))
    costs, weights = ([0.0, *itertools.accumulate(getattr(s, name) for s in sounds)] for name in ("cost", "weight"))
    totals, lasts = [0.0], list[Piece | None]()
    for end, last in enumerate(sounds, 1):
        total, chosen = totals[-1] + max(_LEAST_WORTH, (last.end - last.start) / TICKS), None
        latest, inside = borders[end].latest_end, 0.0
        for first in range(end - 1, -1, -1):
            sound, border = sounds[first], borders[first]
            if sound.fault or last.end - sound.start > longest:
                break
            if (own := totals[first] + cutting[first] + inside + cutting[end]) < total:
                confidence = math.exp((costs[first] - costs[end]) / (weights[end] - weights[first]))
                span = _with_margins(sound.start, last.end, border.earliest_start, latest, shortest, longest)
                if span and confidence >= LEAST_CONFIDENCE:
                    total, chosen = own, Piece(first, end, *span, confidence)
            if not sound.follows or border.pause > _LONGEST_PAUSE:
                break
            inside += _OVER_A_LONG_PAUSE * (border.pause > _LONG_PAUSE) + border.crossing
        totals.append(total)
        lasts.append(chosen)
    pieces, end = [], len(sounds)
    while end:
        pieces += [piece] if (piece := lasts[end - 1]) else []
        end = piece.first if piece else end - 1
    return pieces[::-1]


def _with_margins(
    start: int, end: int, earliest: int, latest: int, shortest: int, longest: int
) -> tuple[int, int] | None:
    for margin in (_MARGIN, _MARGIN // 2, _WIDEST_MARGIN):
        low, high = max(earliest, start - margin), min(latest, end + margin)
        if shortest <= high - low <= longest:
            return low, high
    return None
