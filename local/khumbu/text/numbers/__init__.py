"""Numbers as words, in the text's language. What has no sure reading stays as it is written."""

import re
from functools import cache
from typing import TYPE_CHECKING

from khumbu.text.languages import Language
from khumbu.text.scripts import UNSPACED, compiled

if TYPE_CHECKING:
    from khumbu.text.numbers.reader import Reader

_has_digit = re.compile(r"\d").search
_has_roman_numeral = re.compile(r"\b[IVX]+(?:e|er|ème|ᵉ)?\b").search
may_say_a_roman_numeral = re.compile(r"\b(?:[IVXLivxl]{2,}|[VX])\b|(?i:war) [Ii]\b|[A-Z][a-z]+ I\b").search


def _reader_for(text: str, language: Language, for_phonemes: bool = False) -> "Reader | None":
    has_roman = (language.code != "en" and _has_roman_numeral(text)) or (for_phonemes and may_say_a_roman_numeral(text))
    return reader_of(language) if has_roman or _has_digit(text) else None


def spell_numbers(text: str, language: Language) -> str:
    return reader.spell(text) if (reader := _reader_for(text, language)) else text


def spell_for_phonemes(text: str, language: Language) -> str:
    """Only what the back ends would not say as a person does."""
    return reader.spell(text, for_phonemes=True) if (reader := _reader_for(text, language, True)) else text


def unspelt_tokens(text: str) -> list[str]:
    if text.isascii() and not _has_digit(text):
        return []
    tokens = compiled(rf"[^\s{UNSPACED}\u3000-\u303f，：；！？（）]+").findall(text)
    return [token.strip(".,;:!?\"'()[]«»") for token in tokens if compiled(r"[\p{Nd}\p{No}]").search(token)]


@cache
def reader_of(language: Language) -> "Reader | None":
    from khumbu.text.numbers import cjk, english, german, reader, romance, russian, spellout

    readers: dict[str, type[Reader]] = {
        "en": english.English,
        "fr": romance.French,
        "es": romance.Spanish,
        "it": romance.Italian,
        "pt": romance.Portuguese,
        "de": german.German,
        "ru": russian.Russian,
        "zh": cjk.Chinese,
        "yue": cjk.Chinese,
        "ja": cjk.Japanese,
    }
    return readers.get(language.code, reader.Reader)(language) if spellout.has_numbers(language) else None
