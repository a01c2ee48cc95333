"""Keeping each segment to one voice. A word goes whole to the voice that has most of its time, or is left out."""

import itertools
import re

import numpy as np

from khumbu.arrays import Array
from khumbu.longform.pauses import Border
from khumbu.longform.recognition import RecognizedWord
from khumbu.longform.tokens import Sound
from khumbu.speakers.turns import OVERLAP, UNSURE, Turn

FAULTS = {OVERLAP: "overlapped speech", UNSURE: "speech whose voice is in doubt"}
_NOBODY = -3
_MOST_OF_ANOTHER = 0.3  # of a word's time
_MOST_TICKS_OF_ANOTHER, _REACH, _A_WORDS_EDGE = 12, 50, 15
_OVER_A_LIKELY_TURN, _OVER_A_QUOTATION_MARK = 1.0, 0.5  # in seconds of speech that had better be lost
_QUOTATION_MARK = re.compile(r'["“”„«»「」『』][^\w\s]* | [^\w\s]*["“”„«»「」『』]')


class Timeline:
    """Who speaks at each tick."""

    def __init__(self, turns: list[Turn], names: list[str | None], changes: list[int] | None, length: int) -> None:
        """`changes` are the ticks at which another voice is only likely to take over."""
        self._names, self._changes = names, np.array(changes or [], int)
        self._are_checked = changes is None
        self._voices: Array = np.full(max(length, turns[-1].end), _NOBODY, np.int32)
        for start, end, voice in turns:
            self._voices[start:end] = voice

    def parted(self, speech: RecognizedWord) -> list[RecognizedWord]:
        """Speech without words, at each change of voice."""
        ticks = speech.start + np.flatnonzero(self._voices[speech.start : speech.end] != _NOBODY)
        changes = np.flatnonzero(np.diff(self._voices[ticks]) | np.diff(np.searchsorted(self._changes, ticks)))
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
                if min(before, after) >= 0 and self._may_be_acted(*sounds[at - 1 : at + 1]):
                    border = border._replace(crossing=_OVER_A_QUOTATION_MARK)
                else:
                    sounds[at].follows = False
            borders[at] = border._replace(
                latest_end=int(not_before.min(initial=border.latest_end)),
                earliest_start=int((not_after + 1).max(initial=border.earliest_start)),
                is_a_turn=before != after,
            )
        middles = [(each.start + each.end) // 2 for each in sounds]
        for at, tick in zip(np.searchsorted(middles, self._changes), self._changes, strict=True):
            if 0 < at < len(sounds) and lefts[at] - _A_WORDS_EDGE <= tick <= rights[at] + _A_WORDS_EDGE:
                if self._may_be_acted(*sounds[at - 1 : at + 1]):
                    borders[at] = borders[at]._replace(crossing=_OVER_A_QUOTATION_MARK)
                else:
                    borders[at] = borders[at]._replace(crossing=_OVER_A_LIKELY_TURN, is_a_turn=True)

    def _may_be_acted(self, before: Sound, after: Sound) -> bool:
        """A reader changes voice where the book has a quotation mark. Only a speaker model tells that from a cast."""
        is_in_a_text = min(before.place, after.place) >= 0
        return not self._are_checked and is_in_a_text and bool(_QUOTATION_MARK.search(f"{before.text} {after.text}"))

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
