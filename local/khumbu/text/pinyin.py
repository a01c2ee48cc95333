"""Pinyin as VALL-E's tokens: syllables or their two halves, with `-` between syllables and `_` for a space."""

import re

from khumbu.text.espeak import WORD_SEPARATOR
from khumbu.text.normalize import straighten_quotes

SYLLABLE_SEPARATOR = "-"
_UNREAD = "\0"  # marks what pypinyin has no reading for
_PIECE = re.compile(r"([^\W_]+)|(\S)|\s")


class PinyinTokenizer:
    """A word in another script stays one token, as it is written."""

    def __init__(self, initials_and_finals: bool = False, keep_punctuation: bool = True) -> None:
        self._in_halves, self._keep_punctuation = initials_and_finals, keep_punctuation

    def __call__(self, text: str) -> list[str]:
        from pypinyin import Style, lazy_pinyin

        text = " ".join(straighten_quotes(text).replace(_UNREAD, " ").split())
        tokens: list[str] = []
        between: list[str] = []  # the marks and spaces since the last syllable
        for reading in lazy_pinyin(text, Style.TONE3, lambda rest: _UNREAD + rest, neutral_tone_with_five=True):
            is_read = not reading.startswith(_UNREAD)
            for word, mark in [(reading, "")] if is_read else _PIECE.findall(reading[1:]):
                if word:
                    tokens += self._parting(between) if tokens or (self._keep_punctuation and between) else ()
                    tokens += self._syllable(word) if is_read else [word]
                    between = []
                else:
                    between.append(mark or WORD_SEPARATOR)
        return tokens + between if self._keep_punctuation else tokens

    def _parting(self, between: list[str]) -> list[str]:
        if not between:
            return [SYLLABLE_SEPARATOR]
        return between if self._keep_punctuation else [WORD_SEPARATOR]

    def _syllable(self, reading: str) -> list[str]:
        from pypinyin.contrib.tone_convert import to_initials

        initial = to_initials(reading, strict=False) if self._in_halves else ""
        final = reading[len(initial) :]
        return [initial, final] if initial and not final.isdigit() else [reading]
