"""Text normalisation: small rules, each a function of one string, and some of its language too."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import partial

from khumbu.text import casing
from khumbu.text.abbreviations import spell_abbreviations
from khumbu.text.languages import ENGLISH, Language
from khumbu.text.numbers import spell_numbers
from khumbu.text.tags import TAG, strip_tags

_QUOTES = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc", "'") | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
)
# Zero-width joiners and non-joiners are spelling in Persian and Indic scripts, so they stay.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_LATIN_VARIANTS = re.compile("[\ufb00-\ufb06\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]")
_NOT_IN_A_WORD = re.compile(rf"(?i:{TAG.pattern})|(?<=\w)'(?=\w)|(?<=\d)[.,](?=\d)|([^\w\s]|_)")


def clean_unicode(text: str) -> str:
    """Compose accents, remove invisible characters, and spell out ligatures and full-width letters."""
    if not text.isascii() or not text.isprintable():
        text = _LATIN_VARIANTS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), _INVISIBLE.sub("", text))
        text = unicodedata.normalize("NFC", text)
    return text


def straighten_quotes(text: str) -> str:
    return text if text.isascii() else text.translate(_QUOTES)


def strip_punctuation(text: str) -> str:
    """Marks become spaces, but for an apostrophe inside a word, a separator inside a number, and those of a tag."""

    def replacement(match: re.Match[str]) -> str:
        mark = match[1]
        return " " if mark and unicodedata.category(mark).startswith("P") and mark not in "%&" else match[0]

    return _NOT_IN_A_WORD.sub(replacement, text)


def strip_prosody(text: str) -> str:
    """Baker's marks for breaks, #1 to #5."""
    return re.sub("#[1-5]", "", text)


# They apply in this order, whatever order they are named in.
RULES: dict[str, Callable[..., str]] = {
    "gigaspeech": strip_tags,
    "prosody": strip_prosody,
    "unicode": clean_unicode,
    "quotes": straighten_quotes,
    "abbreviations": spell_abbreviations,
    "numbers": spell_numbers,
    "punctuation": strip_punctuation,
    "upper": casing.upper,
    "lower": casing.lower,
}
SPELLING_RULES = frozenset(("abbreviations", "numbers"))
LANGUAGE_RULES = SPELLING_RULES | {"upper", "lower"}


def in_order(rules: Iterable[str]) -> list[str]:
    return sorted(rules, key=list(RULES).index)


def normalizer(rules: Iterable[str], language: Language = ENGLISH) -> Callable[[str], str]:
    """The rules as one function, which also squeezes white space."""
    steps = [
        partial(RULES[name], language=language) if name in LANGUAGE_RULES else RULES[name] for name in in_order(rules)
    ]

    def normalize(text: str) -> str:
        for step in steps:
            text = step(text)
        return " ".join(text.split())

    return normalize
