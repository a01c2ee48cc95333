"""A text as it is spoken, which is what a CTC model writes and what is scored."""

from collections.abc import Callable
from functools import cache

from khumbu.text.languages import Language, language_or_unknown
from khumbu.text.normalize import normalizer


@cache
def _normalizer(language: Language, case: str) -> Callable[[str], str]:
    return normalizer(["unicode", "quotes", "abbreviations", "numbers", "punctuation", case], language)


def as_spoken(text: str, language: str | None, default: Language, in_capitals: bool = True) -> str:
    return _normalizer(language_or_unknown(language, default), "upper" if in_capitals else "lower")(text)
