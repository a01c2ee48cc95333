"""From what was heard of a recording to its segments, with an account of all the rest."""

import bisect
import dataclasses
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from khumbu.corpora.corpus import Segment
from khumbu.corpora.steps.long_recordings import NO_SPEECH, LeftOut, Outcome
from khumbu.corpora.withdrawn import WITHDRAWN
from khumbu.longform.cutting import LEAST_CONFIDENCE, POOR, Piece, choose
from khumbu.longform.matching import Matcher, frames_of_words
from khumbu.longform.pauses import Border, settle_borders
from khumbu.longform.recognition import TICKS, Frames, Recognition, RecognizedWord
from khumbu.longform.script import Script
from khumbu.longform.tokens import Sound
from khumbu.longform.turn_taking import FAULTS, Timeline
from khumbu.manifests import GIVEN
from khumbu.text.scripts import bare

NOT_HEARD, CHANGED = "text that is not heard", "another word than the text has"
_ANOTHER_WORD, _ANOTHER_WORD_TO_WHISPER = 0.01, 0.03  # the confidence of a word of which few letters are heard
_NO_ROOM = "no segment of the allowed length has pauses at both ends"
_CORRECTED = "a corrected segment"
_LEAST_SHARE = 0.1  # of either the speech or the text, that must be matched if they belong together
_SAME_STRETCH, _EXCERPT = 2 * TICKS, 200


class Segmenter(NamedTuple):
    whole: Segment  # the recording, as its corpus states it
    seconds: float
    least: float
    most: float
    timeline: Timeline | None = None  # of its turns, if they are known
    corrected: tuple[tuple[float, float], ...] = ()  # segments that keep their borders, in order

    def with_text(self, recognition: Recognition, matcher: Matcher, text_name: str) -> Outcome:
        script, is_ctc = matcher.script, bool(recognition.letters)
        sounds = matcher.sounds(
            Frames.of(recognition, script.alphabet.folded)
            if is_ctc
            else frames_of_words(recognition, script.language, script.alphabet)
        )
        least = _ANOTHER_WORD if is_ctc else _ANOTHER_WORD_TO_WHISPER
        for sound in (sound for sound in sounds if not sound.fault and sound.confidence < least):
            # Where Whisper was unsure of itself, it is more likely to be wrong than the text.
            near = (word for word in recognition.words if word.start <= sound.end and word.end >= sound.start)
            if all(word.probability >= LEAST_CONFIDENCE for word in near):
                sound.fault = CHANGED
        borders = self._borders(sounds, recognition, is_ctc)
        pieces = self._pieces(sounds, borders)
        heard = (
            sound
            for sound in sounds
            if not sound.fault or (sound.place >= 0 and sound.fault in (*FAULTS.values(), WITHDRAWN))
        )
        matched = sum(sound.weight for sound in heard if sound.confidence >= LEAST_CONFIDENCE)
        kept = sum(sound.weight for piece in pieces for sound in sounds[piece.first : piece.end])
        possible = min(script.firsts[-1], sum(sound.weight for sound in sounds))
        if kept <= _LEAST_SHARE * possible and 2 * matched <= possible:
            return Outcome(fault=f"{text_name} is not heard in it; it may be another recording's")
        move_to_onsets(sounds, borders, pieces)
        outcome = self._outcome(sounds, pieces, GIVEN)
        for each in _text_left_out(script, sounds, pieces):
            outcome.left_out.append(replace(each, text="") if self.whole.withdrawn else each)
        return outcome

    def transcribed(self, recognition: Recognition, model: str | None) -> Outcome:
        """With no model, the words are stretches of speech."""
        is_ctc = bool(recognition.letters)
        words = recognition.words_in_time() if model and not is_ctc else recognition.words
        if not model:
            words = [part for word in words for part in self.timeline.parted(word)] if self.timeline else words
            words = [part for word in words for part in self._parts(word, recognition)]
        sounds = list(map(_sound_of, words))
        for before, sound in itertools.pairwise(sounds):
            sound.follows = sound.language == before.language
        borders = self._borders(sounds, recognition, is_ctc)
        return self._outcome(sounds, self._pieces(sounds, borders), model)

    def _borders(self, sounds: list[Sound], recognition: Recognition, are_marks: bool) -> list[Border]:
        borders = settle_borders(sounds, recognition.decibels, are_marks)
        if self.timeline:
            self.timeline.apply(sounds, borders)
        for start, end in self.whole.withdrawn or ():
            for sound in sounds[slice(*_within(sounds, start, end))]:
                sound.fault = WITHDRAWN
        for sound in (sound for sound in sounds if sound.speaker == WITHDRAWN):
            sound.fault = WITHDRAWN
        return borders

    def _pieces(self, sounds: list[Sound], borders: list[Border]) -> list[Piece]:
        """Where the corrected segments are among those that would be chosen anyway, nothing changes."""
        pieces, kept = self._chosen(sounds, borders), list[Piece]()
        for start, end in self.corrected:
            ticks, (first, last) = (round(start * TICKS), math.ceil(end * TICKS - 0.05)), _within(sounds, start, end)
            if start < self.seconds and (not kept or kept[-1].end_tick <= ticks[0]):
                weight = sum(each.weight for each in sounds[first:last])
                confidence = math.exp(-sum(each.cost for each in sounds[first:last]) / max(1, weight))
                kept.append(Piece(first, last, *ticks, confidence))
        if {each[2:4] for each in kept} <= {each[2:4] for each in pieces}:
            return pieces
        for each in kept:
            for sound in sounds[each.first : each.end]:
                sound.fault = sound.fault or _CORRECTED
            for sound in sounds[each.end : each.end + 1]:
                sound.follows = False
            before, after = borders[each.first], borders[each.end]
            borders[each.first] = before._replace(latest_end=min(before.latest_end, each.start_tick))
            borders[each.end] = borders[each.end]._replace(earliest_start=max(after.earliest_start, each.end_tick))
        return sorted(choose(sounds, borders, self.least, self.most) + kept, key=lambda each: each.start_tick)

    def _chosen(self, sounds: list[Sound], borders: list[Border]) -> list[Piece]:
        """If withdrawn words would make segments of their own, just those go, and their neighbours stay."""
        are_withdrawn = [sound.fault == WITHDRAWN for sound in sounds]
        if any(are_withdrawn):
            as_before = [dataclasses.replace(each, fault="") if each.fault == WITHDRAWN else each for each in sounds]
            pieces = choose(as_before, borders, self.least, self.most)
            if all(len(set(are_withdrawn[each.first : each.end])) == 1 for each in pieces):
                return [each for each in pieces if not are_withdrawn[each.first]]
        return choose(sounds, borders, self.least, self.most)

    def _parts(self, speech: RecognizedWord, recognition: Recognition) -> list[RecognizedWord]:
        """Speech that is too long is parted where it is quietest."""
        if (length := speech.end - speech.start) <= max(0.9 * self.most * TICKS, 4):
            return [speech]
        at = speech.start + length // 4
        at += int(np.frombuffer(recognition.levels, np.uint8)[at : speech.end - length // 4].argmin())
        halves = RecognizedWord("", speech.start, at), RecognizedWord("", at, speech.end)
        return [part for half in halves for part in self._parts(half, recognition)]

    def _outcome(self, sounds: list[Sound], pieces: list[Piece], source: str | None) -> Outcome:
        segments = [self._segment(sounds[piece.first : piece.end], piece, source) for piece in pieces]
        left_out = [
            LeftOut("audio", start / TICKS, min(end / TICKS, self.seconds), why)
            for start, end, why in _audio_left_out(sounds, pieces, math.ceil(self.seconds * TICKS))
            if start / TICKS < self.seconds
        ]
        return Outcome(segments, left_out)

    def _segment(self, words: list[Sound], piece: Piece, source: str | None) -> Segment:
        whole, start, end = self.whole, piece.start_tick / TICKS, min(piece.end_tick / TICKS, self.seconds)
        name = f"{whole.id}-{round(start * 1000):08d}-{round(end * 1000):08d}"
        first, words = (words or [Sound(0, 0)])[0], [word for word in words if word.text]
        speaker = first.speaker or (None if self.timeline else whole.speaker)
        gender = None if self.timeline and whole.speaker not in (None, speaker) else whole.gender
        segment = Segment(name, start, end, None, speaker, whole.language or first.language, gender, whole.custom)
        if source and words:
            custom: dict[str, Any] = {"text_source": source, "confidence": round(piece.confidence, 3)}
            if any(word.spoken for word in words):
                custom["normalized_text"] = _joined(words, [word.spoken or word.text for word in words])
            segment.text, segment.custom = _joined(words, [word.text for word in words]), (whole.custom or {}) | custom
            times = ((word, word.start / TICKS, min(word.end / TICKS, end)) for word in words)
            segment.alignment = {
                "word": [
                    (bare(word.text), a, round(max(0, b - a), 3), round(word.confidence, 3)) for word, a, b in times
                ]
            }
        return segment


def _within(sounds: list[Sound], start: float, end: float) -> tuple[int, int]:
    """The first and the end of the sounds whose middles are in that span."""
    first, last = (bisect.bisect_left(sounds, 2 * TICKS * at, key=lambda s: s.start + s.end) for at in (start, end))
    return first, last


def move_to_onsets(sounds: list[Sound], borders: list[Border], pieces: list[Piece]) -> None:
    """Only inside a segment. At its ends, a word must not lose its last sound."""
    for at in (at for piece in pieces for at in range(piece.first + 1, piece.end)):
        if (onset := borders[at].onset) is not None:
            sounds[at - 1].end = sounds[at].start = min(max(onset, sounds[at - 1].start + 1), sounds[at].end)


def _sound_of(word: RecognizedWord) -> Sound:
    cost, is_spaced = -math.log(max(word.probability, 0.01)), word.text.startswith(" ")
    return Sound(
        word.start, word.end, word.text.strip(), word.fault, "", is_spaced, cost=cost, language=word.language or None
    )


def _joined(words: list[Sound], texts: list[str]) -> str:
    return "".join((" " if word.is_spaced else "") + text for word, text in zip(words, texts, strict=True)).strip()


def _audio_left_out(sounds: list[Sound], pieces: list[Piece], length: int) -> Iterator[tuple[int, int, str]]:
    around = [Piece(0, 0, 0, 0, 0), *pieces, Piece(len(sounds), 0, length, 0, 0)]
    for before, after in itertools.pairwise(around):
        stretches: list[tuple[int, int, str]] = []
        at = before.end_tick
        for sound in sounds[before.end : after.first]:
            why = sound.fault or (POOR if sound.confidence < LEAST_CONFIDENCE else _NO_ROOM)
            start, end = (min(max(each, at), after.start_tick) for each in (sound.start, sound.end))
            if start - at > _SAME_STRETCH:
                stretches.append((at, at := start, NO_SPEECH))
            stretches.append((stretches.pop()[0] if stretches and stretches[-1][2] == why else at, at := end, why))
        yield from (each for each in (*stretches, (at, after.start_tick, NO_SPEECH)) if each[0] < each[1])


def _text_left_out(script: Script, sounds: list[Sound], pieces: list[Piece]) -> Iterator[LeftOut]:
    status = np.zeros(len(script), np.int8)  # of each word: 0 is not found, 1 is found, and 2 is in a segment
    status[[sound.place for sound in sounds if sound.place >= 0]] = 1
    status[[sound.place for piece in pieces for sound in sounds[piece.first : piece.end]]] = 2
    lines = np.searchsorted([each.start() for each in re.finditer("\n", script.text)], script.spans[:, 0]) + 1
    if len(script.cues) > 1:
        lines = script.cue_of + 1
    for first, end in itertools.pairwise([0, *(np.flatnonzero(np.diff(status)) + 1).tolist(), len(script)]):
        if status[first] < 2:
            excerpt = " ".join(script.between(first, min(end, first + _EXCERPT)).split())[:_EXCERPT]
            why = "text whose audio is left out" if status[first] else NOT_HEARD
            yield LeftOut("text", int(lines[first]), int(lines[end - 1]), why, excerpt, end - first)
