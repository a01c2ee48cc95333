"""A recording's text: its words as written, and as they are spoken."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from num2words import num2words
from rapidfuzz.distance import Indel

from khumbu.arrays import Array
from khumbu.longform.models import is_letter
from khumbu.longform.tokens import word_spans, words_of
from khumbu.text.languages import Language
from khumbu.text.normalize import clean_unicode, normalizer
from khumbu.text.scripts import bare, to_simplified
from khumbu.timed_text.cues import Cue

_WORDS_SPELT_TOGETHER = 100
_MARKUP = re.compile(r"(?<!\w)_+|_+(?!\w)|\[\d{1,4}\]")  # of italics and footnotes
_LABEL = re.compile(r"(?m)^[^\S\n]*(?:[^\s:]{1,30} ){0,2}[^\s:]{1,30}:(?=\s)|\[[^\[\]\n]{1,60}\]")
_NUMBER = re.compile(r"\d{1,18}")


class Alphabet:
    """The letters that a model writes, or with none named, all."""

    def __init__(self, letters: str = "") -> None:
        self.spell, self.folded = cache(self._spell), cache(self._folded)
        self._letters = frozenset(map(self.folded, letters))

    @staticmethod
    def _folded(letter: str) -> str:
        """A model and a text may each have simplified or traditional characters, whatever the other has."""
        return to_simplified()(letter)[0] if "\u3400" <= letter <= "\u9fff" else letter

    def _spell(self, word: str) -> str:
        """A letter that the model lacks is taken without its accent, or else left out."""
        letters = map(self.folded, filter(is_letter, word.lower()))
        if not self._letters:
            return "".join(letters)
        plain = (each if each in self._letters else unicodedata.normalize("NFKD", each.casefold()) for each in letters)
        return "".join(letter for letter in "".join(plain) if letter in self._letters)


def code_points(letters: str) -> Array:
    return np.frombuffer(letters.encode("utf-32-le"), np.uint32)


class Script:
    def __init__(self, cues: Sequence[Cue], language: Language, alphabet: Alphabet) -> None:
        """A plain text is one cue."""
        texts = [_MARKUP.sub("", clean_unicode(cue.text)) for cue in cues]
        self.text, self.cues, self.language, self.alphabet = "\n".join(texts), cues, language, alphabet
        self.spans = np.array(word_spans(self.text), np.int32).reshape(-1, 2)
        self.cue_of = np.searchsorted(np.cumsum([len(text) + 1 for text in texts]), self.spans[:, 0], "right")
        self.spoken = dict(self._spelt_out())  # of the words that are not spoken as they are written
        self.spellings = [alphabet.spell(self.spoken.get(place) or self.word(place)) for place in range(len(self))]
        self.firsts = np.cumsum([0, *map(len, self.spellings)])  # of each word, among all the letters
        # Words after what may well not be spoken: a speaker's name, or a remark in brackets.
        self.after_labels = set(
            np.searchsorted(self.spans[:, 0], [m.end() for m in _LABEL.finditer(self.text)]).tolist()
        )

    def __len__(self) -> int:
        return len(self.spans)

    def word(self, place: int) -> str:
        return self.between(place, place + 1)

    def between(self, first: int, end: int) -> str:
        return self.text[self.spans[first, 0] : self.spans[end - 1, 1]]

    def is_spaced(self, place: int) -> bool:
        """From the word before it."""
        return bool(place and self.spans[place - 1, 1] < self.spans[place, 0])

    def readings(self, place: int) -> list[str]:
        """The ways in which a word with digits may be read, the usual one first."""
        usual = self.spoken.get(place) or self.word(place)
        if not (numbers := _NUMBER.findall(word := self.word(place))):
            return [usual]
        found, code = [usual, _NUMBER.sub("", word)], self.language.code  # the second, as for a footnote
        with suppress(NotImplementedError, OverflowError):
            found.append(" ".join(num2words(int(digit), lang=code) for digit in "".join(numbers)))
            for kind in ("cardinal", "ordinal", "year") if len(numbers) == 1 else ():
                found.append(word.replace(numbers[0], num2words(int(numbers[0]), lang=code, to=kind)))
        return [each for each in found if each is usual or self.alphabet.spell(each)]

    def _spelt_out(self) -> Iterator[tuple[int, str]]:
        """Numbers are read in their context, and the words that come out are traced back to those written."""
        spell, first = normalizer(("abbreviations", "numbers"), self.language), 0
        while first < len(self):
            end = min(len(self), first + _WORDS_SPELT_TOGETHER)
            while end < min(len(self), first + 2 * _WORDS_SPELT_TOGETHER) and not self._may_part_at(end):
                end += 1
            if (spoken := spell(written := " ".join(self.between(first, end).split()))) != written:
                yield from _traced(
                    [" ".join(self.word(at).split()) for at in range(first, end)], words_of(spoken), first
                )
            first = end

    def _may_part_at(self, place: int) -> bool:
        return all(bare(word := self.word(each)) == word and word.islower() for each in (place - 1, place))


def _traced(written: list[str], spoken: list[str], first: int) -> Iterator[tuple[int, str]]:
    parts: list[list[str]] = [[] for _ in written]
    low = start = 0
    for block in Indel.opcodes(written, spoken).as_matching_blocks():
        others, count = spoken[start : block.b], block.a - low
        # Each written word takes one, and those with digits share the rest.
        digits = np.array([sum(map(str.isdigit, word)) + 0.01 for word in written[low : block.a]])
        ends = np.round(np.cumsum(1 + (len(others) - count) * digits / max(digits.sum(), 0.01)))
        for number, word in enumerate(others):
            parts[low + int(np.argmax(ends > number)) if count else max(0, low - 1)].append(word)
        for step in range(block.size):
            parts[block.a + step].append(spoken[block.b + step])
        low, start = block.a + block.size, block.b + block.size
    for place, (word, said) in enumerate(zip(written, parts, strict=True), first):
        if said and said != [word]:
            yield place, " ".join(said)
