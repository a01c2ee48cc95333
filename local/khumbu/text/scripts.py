"""What follows from the script that a text is written in. The patterns are the `regex` package's."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

from khumbu.text.languages import Language

if TYPE_CHECKING:
    import regex

_WITHOUT_SPACES = ("Hani", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Yiii", "Java", "Bali", "Lana")
UNSPACED = "".join(rf"\p{{sc={script}}}" for script in _WITHOUT_SPACES) + "\u30fc\u3006"  # with kana's long mark
_PARTS = {"Hans": ("Hani",), "Hant": ("Hani",), "Jpan": ("Hani", "Hira", "Kana"), "Kore": ("Hang",), "Aran": ("Arab",)}


@cache
def compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    return regex.compile(pattern, regex.VERSION1)


@cache
def to_simplified() -> Callable[[str], str]:
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC("t2s").convert
    return convert


def either(words: Iterable[str]) -> str:
    """A pattern for any of them, the longest first."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


@cache
def letters_of(language: Language) -> str:
    """For use between brackets."""
    return "".join(rf"\p{{scx={script}}}" for script in _PARTS.get(language.script, (language.script,)))


def foreign_words(text: str, language: Language) -> list[str]:
    """Runs of letters in neither the language's script nor Latin, which every language borrows."""
    if text.isascii():
        return []
    return compiled(rf"[\p{{L}}--[{letters_of(language)}\p{{sc=Latn}}\p{{sc=Zyyy}}]]+").findall(text)


def is_written_in(text: str, language: Language) -> bool:
    """False if its letters show it to be in some other language."""
    own = len(compiled(rf"[\p{{L}}&&[{letters_of(language)}]]").findall(text))
    if not own:
        return not compiled(r"\p{L}").search(text)
    return own >= sum(map(len, foreign_words(text, language)))


def count_unspaced(text: str) -> int:
    return 0 if text.isascii() else sum(map(len, compiled(f"[{UNSPACED}]+").findall(text)))


def bare(word: str) -> str:
    """Without the punctuation around it."""
    return compiled(r"^[^\p{L}\p{N}\p{Sc}]+|[^\p{L}\p{M}\p{N}\p{Sc}%]+$").sub("", word) or word
