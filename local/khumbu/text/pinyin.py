"""Pinyin as VALL-E's tokens: syllables or their two halves, with `-` between syllables and `_` for a space."""

import re
from collections.abc import Iterator

from khumbu.text.marks import WORD_SEPARATOR
from khumbu.text.normalize import straighten_quotes
from khumbu.text.particles import particle_readings
from khumbu.text.scripts import to_simplified

SYLLABLE_SEPARATOR, SUFFIX_R = "-", "r5"
_UNREAD = "\0"  # marks what pypinyin has no reading for
_PIECE = re.compile(r"([^\W_]+)|(\S)|\s")


class PinyinTokenizer:
    """A word in another script stays one token, as it is written."""

    def __init__(self, initials_and_finals: bool = False, keep_punctuation: bool = True) -> None:
        self._in_halves, self._keep_punctuation = initials_and_finals, keep_punctuation

    def __call__(self, text: str) -> list[str]:
        tokens: list[str] = []
        between: list[str] = []  # the marks and spaces since the last syllable
        for reading, is_read in readings(straighten_quotes(text)):
            for word, mark in [(reading, "")] if is_read else _PIECE.findall(reading):
                if is_read and word == SUFFIX_R and not between:
                    tokens.append(word)
                elif word:
                    tokens += self._parting(between) if tokens or (self._keep_punctuation and between) else ()
                    tokens += halves_of(word) if is_read and self._in_halves else [word]
                    between = []
                else:
                    between.append(mark or WORD_SEPARATOR)
        return tokens + between if self._keep_punctuation else tokens

    def _parting(self, between: list[str]) -> list[str]:
        if not between:
            return [SYLLABLE_SEPARATOR]
        return between if self._keep_punctuation else [WORD_SEPARATOR]


def is_traditional(text: str) -> bool:
    """pypinyin knows its words only in simplified characters, and would read 銀行 as yin2 xing2."""
    rare = "".join(each for each in set(text) if not each.encode("gb2312", "ignore"))
    return bool(rare) and to_simplified()(rare) != rare


def simplified(text: str) -> str:
    return to_simplified()(text) if is_traditional(text) else text


def readings(text: str) -> Iterator[tuple[str, bool]]:
    """Each syllable, with True, and whatever stands between them, with False."""
    from pypinyin import Style, lazy_pinyin

    text = " ".join(text.replace(_UNREAD, " ").split())
    text = simplified(text)
    particles, place = particle_readings(text), 0
    for reading in lazy_pinyin(text, Style.TONE3, lambda rest: _UNREAD + rest, neutral_tone_with_five=True):
        if reading.startswith(_UNREAD):
            yield reading.removeprefix(_UNREAD), False
            place += len(reading) - 1
        else:
            yield particles.get(place, reading), True
            place += 1


def halves_of(reading: str) -> list[str]:
    from pypinyin.contrib.tone_convert import to_initials

    initial = to_initials(reading, strict=False)
    final = reading[len(initial) :]
    return [initial, final] if initial and not final.isdigit() else [reading]
