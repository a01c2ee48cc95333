"""Upper and lower case, as each language has them."""

import unicodedata

from khumbu.text.languages import Language

_WITH_DOTLESS_I = frozenset(("tr", "az", "crh", "gag"))


def has_own_case(code: str) -> bool:
    return code in _WITH_DOTLESS_I or code == "el"


def upper(text: str, language: Language) -> str:
    if language.code in _WITH_DOTLESS_I:
        return text.replace("i", "İ").upper()
    if language.code == "el":  # capitals bear no accent
        return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text.upper()).replace("\u0301", ""))
    return text.upper()


def lower(text: str, language: Language) -> str:
    if language.code in _WITH_DOTLESS_I:
        text = text.replace("I", "\u0131")
    return text.replace("İ", "i").lower()  # which would else leave a dot of its own
