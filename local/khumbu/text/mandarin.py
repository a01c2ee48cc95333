"""Mandarin among other languages. espeak would give the first tone for the fourth, so the readings are pypinyin's."""

import re
from collections.abc import Callable

from khumbu.errors import Unreadable
from khumbu.text.languages import CHINESE
from khumbu.text.marks import PhraseTokenizer
from khumbu.text.numbers import spell_numbers
from khumbu.text.pinyin import SUFFIX_R, halves_of, readings
from khumbu.text.scripts import compiled

# In IPA, as pinyin's x, q and r would be other sounds in a table that espeak's phones share.
_INITIALS = {"b": "p", "p": "pʰ", "d": "t", "t": "tʰ", "g": "k", "k": "kʰ", "h": "x", "j": "tɕ", "q": "tɕʰ", "x": "ɕ"}
_INITIALS |= {"zh": "ʈʂ", "ch": "ʈʂʰ", "sh": "ʂ", "r": "ʐ", "z": "ts", "c": "tsʰ", "y": "j"}


class MandarinTokenizer(PhraseTokenizer):
    """A syllable is its initial, and its final in pinyin with the tone. Latin words are read as English."""

    def __init__(self, english: Callable[[], PhraseTokenizer], keep_punctuation: bool = True) -> None:
        super().__init__(keep_punctuation)
        self._english = english

    def words(self, phrase: str) -> list[list[str]]:
        words: list[list[str]] = []
        for reading, is_read in readings(re.sub(r"\d+", _in_characters, phrase)):
            if is_read and reading == SUFFIX_R and words:
                words[-1].append(reading)
            elif is_read:
                *initial, final = halves_of(reading)
                words.append([*(_INITIALS.get(each, each) for each in initial), final])
            elif unread := compiled(r"[\p{sc=Hani}\p{N}\p{Sc}%+=×÷°&@]").search(reading):
                raise Unreadable(f"pypinyin has no reading for {unread[0]!r}; write it otherwise")
            elif latin := compiled(r"\p{L}[\p{L}']*").findall(reading):
                words += self._english().words(" ".join(latin))
        return words


def _in_characters(digits: re.Match[str]) -> str:
    """Those of a name, such as MP3."""
    numbers = [digits[0]] if len(digits[0]) <= 2 else digits[0]
    return "".join(spell_numbers(number, CHINESE) for number in numbers)
