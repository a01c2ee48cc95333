"""Finding a script's words in what a model heard. Either may hold much that the other lacks, in any order."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from rapidfuzz.fuzz import partial_ratio

from khumbu.arrays import Array, Floats
from khumbu.kernels.trellis import GAP, OUTSIDE, cheapest_path
from khumbu.longform.recognition import BLANK, TICKS, TICKS_A_FRAME, Frames, Recognition
from khumbu.longform.script import Alphabet, Script, code_points
from khumbu.longform.tokens import Sound, ends_sentence
from khumbu.text.languages import Language
from khumbu.timed_text.cues import Cue

MOST_LETTERS = 4000  # that some speech is held against
_SEED_BITS, _PLACE_BITS = 44, np.uint64(28)
_LEAST_SEEDS, _MARGIN = 6, 150

Span = tuple[int, int]


class TextIndex:
    def __init__(self, letters: Array) -> None:
        shares = np.unique(letters, return_counts=True)[1] / max(1, len(letters))
        self.bits = max(4.0, float(-(shares * np.log2(shares)).sum()))  # that a letter tells; more in Chinese
        self._length, self._seed = len(letters), math.ceil(_SEED_BITS / self.bits)
        self._keys = np.sort((hashes := self._hashes(letters)) | np.arange(len(hashes), dtype=np.uint64))

    def _hashes(self, letters: Array) -> Array:
        count = max(0, len(letters) - self._seed + 1)
        hashes = np.zeros(count, np.uint64)
        for step in range(self._seed):
            hashes = (hashes + letters[step : step + count]) * np.uint64(0x9E3779B97F4A7C15)
        return hashes >> _PLACE_BITS << _PLACE_BITS

    def spans(self, heard: Array, expected: int) -> list[Span]:
        """In order. Of a passage that the text has twice, it takes the one that follows `expected`."""
        if self._length <= MOST_LETTERS:
            return [(0, self._length)]
        first, hashes = max(0, expected - _MARGIN), self._hashes(heard)
        after = np.searchsorted(self._keys, hashes | np.uint64(first))
        later, earlier = self._keys[after.clip(max=len(self._keys) - 1)] ^ hashes, self._keys[after - 1] ^ hashes
        places = np.where(later >> _PLACE_BITS, earlier, later)
        places = np.unique(places[places >> _PLACE_BITS == 0]).astype(int)
        groups = sorted(np.split(places, np.flatnonzero(np.diff(places) > _MARGIN) + 1), key=len, reverse=True)
        found, left = [(first, expected + len(heard) + _MARGIN)], MOST_LETTERS
        for group in groups:
            if len(group) < _LEAST_SEEDS or left <= 0:
                break
            found.append((max(0, group[0] - _MARGIN), min(group[-1], group[0] + MOST_LETTERS) + _MARGIN))
            left -= found[-1][1] - found[-1][0]
        return _merged(found, self._length)


def _merged(spans: list[Span], length: int) -> list[Span]:
    merged: list[Span] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1]:
            low, high = merged[-1][0], max(merged.pop()[1], high)
        merged.append((low, min(high, length)))
    return merged


NOT_IN_THE_TEXT = "sound that is not in the text"
_LEAST_FRAMES, _MOST_FRAMES = 1500, 3000  # that are aligned at once
# In nats. A match begins only where enough letters follow it to pay for entering the text.
_ENTERING, _ENTERING_A_SENTENCE, _ENTERING_AFTER_A_LABEL = 24.0, 14.0, 4.0
_UNMATCHED_A_BIT, _LULL, _WHISPERS_SLIP = 0.45, 0.08, 4.0
_LEAST_BITS, _SHORT_TEXT_LETTERS = 40, 200
_MOST_WORDS_SKIPPED, _CONTEXT_LETTERS, _SAME_SOUND_FRAMES = 12, 10, 25


class _Passages(NamedTuple):
    """Some of a script, letter by letter."""

    letters: Array
    places: Array
    entries: Floats
    is_last: Array
    spoken: dict[int, str]


class Matcher:
    def __init__(self, script: Script) -> None:
        self.script, self._index = script, TextIndex(code_points("".join(script.spellings)))

    def sounds(self, frames: Frames) -> list[Sound]:
        found: list[Sound] = []
        expected = 0
        for first, end in _chunks(frames.best):
            if not len(heard := frames.spelling(first, end)):
                continue
            passages = self._passages(heard, self._hinted(first) or expected)
            found += (more := list(self._aligned(frames, first, end, passages)))
            if len(places := [sound.place for sound in more if not sound.fault]) > _MOST_WORDS_SKIPPED:
                expected = int(self.script.firsts[places[-1] + 1])
        for before, sound in itertools.pairwise(found):
            sound.follows = (
                0 < sound.place - before.place <= 1 + _MOST_WORDS_SKIPPED and sound.speaker == before.speaker
            )
        self._doubt_short_matches(found)
        return found

    def _doubt_short_matches(self, sounds: list[Sound]) -> None:
        """A long text has a match for any few letters, even those heard in music."""
        least = _LEAST_BITS / self._index.bits * (self.script.firsts[-1] > _SHORT_TEXT_LETTERS)
        firsts = [at for at, sound in enumerate(sounds) if not (at and sound.follows and not sounds[at - 1].fault)]
        for first, end in itertools.pairwise([*firsts, len(sounds)]):
            run = sounds[first:end]
            if end < len(sounds) and sounds[end].fault:  # so a sentence that has only just begun is as doubtful
                begun = max((at + 1 for at, sound in enumerate(run) if ends_sentence(sound.text)), default=0)
                run = run[begun:] if sum(sound.weight for sound in run) >= least else run
            for sound in run if sum(sound.weight for sound in run) < least else ():
                sound.fault, sound.place = NOT_IN_THE_TEXT, -1

    def _hinted(self, frame: int) -> int:
        """Where subtitles say that the text is by then."""
        cues = self.script.cues
        cue = sum(each.end is not None and each.end < frame * TICKS_A_FRAME / TICKS for each in cues)
        return int(self.script.firsts[np.searchsorted(self.script.cue_of, cue)])

    def _passages(self, heard: Array, expected: int) -> _Passages:
        script, said = self.script, heard.tobytes().decode("utf-32-le")
        rows, spoken = list[tuple[int, int, float, bool]](), {}
        for span in self._index.spans(heard, expected):
            rows.append((GAP, -1, np.inf, True))
            for place in range(*np.searchsorted(script.firsts[:-1], span)):
                spoken[place] = self._reading(place, said)
                codes = [*map(ord, script.alphabet.spell(spoken[place]))] or [GAP]
                entry = self._entry(place)
                rows += [(code, place, np.inf if n else entry, n == len(codes) - 1) for n, code in enumerate(codes)]
        letters, places, entries, is_last = map(np.array, zip(*rows, strict=True))
        return _Passages(letters, places, entries.astype(np.float32), is_last, spoken)

    def _reading(self, place: int, said: str) -> str:
        script = self.script
        if len(readings := script.readings(place)) == 1:
            return readings[0]
        before = "".join(script.spellings[max(0, place - 4) : place])[-_CONTEXT_LETTERS:]
        after = "".join(script.spellings[place + 1 : place + 5])[:_CONTEXT_LETTERS]
        return max(readings, key=lambda each: partial_ratio(before + script.alphabet.spell(each) + after, said))

    def _entry(self, place: int) -> float:
        if place in self.script.after_labels:
            return _ENTERING_AFTER_A_LABEL
        return _ENTERING_A_SENTENCE if not place or ends_sentence(self.script.word(place - 1)) else _ENTERING

    def _aligned(self, frames: Frames, first: int, end: int, passages: _Passages) -> Iterator[Sound]:
        alphabet = np.unique(np.r_[BLANK, passages.letters[passages.letters != GAP]])
        letters = np.where(passages.letters == GAP, GAP, np.searchsorted(alphabet, passages.letters))
        table = frames.table(first, end, alphabet)
        outside = np.minimum(table[:, 0], np.float32(_UNMATCHED_A_BIT * self._index.bits))
        path = cheapest_path(table, outside, letters, passages.entries, passages.is_last, _LULL)

        is_inside, is_letter = path != OUTSIDE, (path != OUTSIDE) & (path % 2 == 0)
        costs = table[np.arange(len(path)), np.where(is_letter, letters[path // 2], 0)]
        places = np.where(is_inside, passages.places[path // 2], -1)
        found = []
        for run in np.split(np.arange(len(path)), np.flatnonzero(np.diff(places)) + 1):
            if len(own := run[is_letter[run]]):
                place = int(places[run[0]])
                found.append(self._word(place, passages.spoken[place], first + own, float(costs[run].sum())))
            elif len(loud := first + run[frames.best[first + run] != BLANK]):
                for each in np.split(loud, np.flatnonzero(np.diff(loud) > _SAME_SOUND_FRAMES) + 1):
                    found.append(Sound(*_ticks(each), fault=NOT_IN_THE_TEXT, weight=len(each)))
        return iter(found)

    def _word(self, place: int, spoken: str, frames: Array, cost: float) -> Sound:
        script = self.script
        word = Sound(*_ticks(frames), text=" ".join(script.word(place).split()), cost=cost, place=place)
        word.spoken, word.weight = spoken if spoken != script.word(place) else "", len(script.alphabet.spell(spoken))
        word.is_spaced, word.speaker = script.is_spaced(place), script.cues[script.cue_of[place]].speaker
        return word


def _ticks(frames: Array) -> tuple[int, int]:
    return int(frames[0]) * TICKS_A_FRAME, (int(frames[-1]) + 1) * TICKS_A_FRAME


def _chunks(best: Array) -> Iterator[tuple[int, int]]:
    """They end in the longest pause."""
    first = 0
    while len(best) - first > _MOST_FRAMES:
        low = first + _LEAST_FRAMES
        loud = np.r_[0, np.flatnonzero(best[low : first + _MOST_FRAMES] != BLANK), _MOST_FRAMES - _LEAST_FRAMES]
        longest = int(np.diff(loud).argmax())
        yield first, (first := low + int(loud[longest] + loud[longest + 1]) // 2)
    yield first, len(best)


def frames_of_words(recognition: Recognition, language: Language, alphabet: Alphabet) -> Frames:
    """Whisper's words as if a CTC model had spelt them, each evenly over its time."""
    words = [word for word in recognition.words_in_time() if word.text or word.fault]
    script = Script([Cue(0, None, word.text.strip()) for word in words], language, alphabet)
    # Speech without words gets letters that no text has.
    spellings = ["\ufffd" * (3 + (word.end - word.start) // 10) if word.fault else "" for word in words]
    for cue, letters in zip(script.cue_of, script.spellings, strict=True):
        spellings[cue] += letters
    best, free = np.zeros(-(-len(recognition.levels) // TICKS_A_FRAME), np.uint32), 0
    for word, letters in zip(words, spellings, strict=True):
        wanted = np.linspace(word.start, max(word.start, word.end - TICKS_A_FRAME), len(letters)) // TICKS_A_FRAME
        for letter, frame in zip(map(ord, letters), wanted.astype(int).tolist(), strict=True):
            frame = max(frame, free + (0 < free <= len(best) and best[free - 1] == letter))
            best[frame : (free := frame + 1)] = letter
    return Frames(best[:, None], np.zeros((len(best), 1), np.float32), _WHISPERS_SLIP)
