"""Keeping each segment to one voice. A word goes whole to the voice that has most of its time, or is left out."""

import itertools

import numpy as np

from khumbu.arrays import Array
from khumbu.longform.pauses import Border
from khumbu.longform.recognition import RecognizedWord
from khumbu.longform.tokens import Sound
from khumbu.speakers.turns import OVERLAP, UNSURE, Turn

FAULTS = {OVERLAP: "overlapped speech", UNSURE: "speech whose voice is in doubt"}
_NOBODY = -3
_MOST_OF_ANOTHER = 0.3  # of a word's time
_MOST_TICKS_OF_ANOTHER, _REACH = 12, 50


class Timeline:
    """Who speaks at each tick."""

    def __init__(self, turns: list[Turn], names: list[str | None], length: int) -> None:
        self._turns, self._names = turns, names
        self._voices: Array = np.full(max(length, turns[-1].end), _NOBODY, np.int32)
        for start, end, voice in turns:
            self._voices[start:end] = voice

    def parted(self, speech: RecognizedWord) -> list[RecognizedWord]:
        """Speech without words, at each change of voice."""
        ticks = speech.start + np.flatnonzero(self._voices[speech.start : speech.end] != _NOBODY)
        changes = np.flatnonzero(np.diff(self._voices[ticks]))
        starts, ends = [speech.start, *ticks[changes + 1].tolist()], [*(ticks[changes] + 1).tolist(), speech.end]
        return [RecognizedWord("", start, end) for start, end in zip(starts, ends, strict=True)]

    def apply(self, sounds: list[Sound], borders: list[Border]) -> None:
        """Names the sounds, parts those of two voices, and keeps the borders' margins clear of other voices."""
        voices = list(map(self._voice_of, sounds))
        for at, (sound, voice) in enumerate(zip(sounds, voices, strict=True)):
            voices[at] = voice = voices[at - 1] if voice == _NOBODY and at and sound.follows else voice
            sound.fault = FAULTS.get(voice, sound.fault)
            sound.speaker = sound.speaker or (self._names[voice] if voice >= 0 else None)
        lefts, rights = [0, *(each.end for each in sounds)], [*(each.start for each in sounds), len(self._voices)]
        for at, (before, after) in enumerate(itertools.pairwise([_NOBODY, *voices, _NOBODY])):
            border, left, between = borders[at], lefts[at], self._voices[lefts[at] : rights[at]]
            not_before, not_after = (
                left + np.flatnonzero((between != _NOBODY) & (between != own)) for own in (before, after)
            )
            if at < len(sounds) and (before != after or len(not_before) > _MOST_TICKS_OF_ANOTHER):
                sounds[at].follows = False
            borders[at] = border._replace(
                latest_end=int(not_before.min(initial=border.latest_end)),
                earliest_start=int((not_after + 1).max(initial=border.earliest_start)),
                is_a_turn=before != after,
            )

    def _voice_of(self, sound: Sound) -> int:
        own = self._voices[sound.start : max(sound.end, sound.start + 1)]
        if not len(own := own[own != _NOBODY]):  # the model of turns heard nothing there
            near = self._voices[max(0, sound.start - _REACH) : sound.end + _REACH]
            found = np.unique(near[near != _NOBODY])
            return _NOBODY if not len(found) else UNSURE if len(found) > 1 else int(found[0])
        found, ticks = np.unique(own, return_counts=True)
        others = len(own) - ticks.max()
        if (
            others > min(_MOST_OF_ANOTHER * len(own), 2 * _MOST_TICKS_OF_ANOTHER)
            or ticks[found == OVERLAP].sum() > _MOST_TICKS_OF_ANOTHER
        ):
            return OVERLAP if OVERLAP in found else UNSURE
        return int(found[ticks.argmax()])
