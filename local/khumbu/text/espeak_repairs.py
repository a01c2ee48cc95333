"""espeak's output as whole phones in IPA, with the contrasts that it loses."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

FLAG = re.compile(r"(\([a-z][a-z0-9-]*\))")  # names the language that espeak reads on in
_TENSE = "\u0348"
# Its own notation comes through where it has no IPA for a phoneme.
_IN_ANY_LANGUAGE = {'u"': "ʉ", "r.": "ɽ", "`": "ʼ", "?": "ʔ", "^": "ʲ", ":": "ː", "#": "\u0325", "[": "\u032a"}
_IN_ONE_LANGUAGE = {
    "ar": {".": "ˤ"},
    "fa": {"q_1": "ɢ"},
    "it": {"ss": "sː"},
    "ko": {"-": _TENSE, "ph": "pʰ", "kh": "kʰ", "t_h": "tʰ", "tʃ_h": "tɕʰ", "q": "k"},
    "pa": {"+": "\u0300"},
    "ru": {"_ɪ^": "ʲ", "ˈja": "j_ˈa", "ˈju": "j_ˈu", "ja": "j_a", "ju": "j_u", "j_j": "j"},
    **{code: {"ɜ": "3"} for code in ("vi", "yue", "hak")},  # a tone
}
_NOT_IPA = re.compile(r"[-'!-/:-@\[-^`{-~]")
_WITH_TONES, _DIGITS = ("vi", "yue", "hak", "chr"), re.compile("[0-9]")  # elsewhere a digit only names a variant
# The letters that give a sound, those of them whose contrast espeak drops, that sound's phones, and what they lack.
_LOST = {
    "ru": (("н+ь?", "ь", "[nɲ]", "ʲ"), ("л+ь?", "ь", "[ɭl]", "ʲ")),
    "ko": (("[\u110c\u110d]|\u11bd(?=\u110b)", "\u110d", "(?:tɕ|dʑ)(?!ʰ)", _TENSE),),
}
_ACUTE, _STRESSED = "\u0301", dict(zip("аяоёуюэеиы", "ɑɑoɵuʉɛeiy", strict=True))

Words = list[list[str]]


@cache
def _replacements(code: str) -> dict[str, str]:
    return _IN_ONE_LANGUAGE.get(code, {}) | _IN_ANY_LANGUAGE


def has_stray_digit(phone: str, codes: set[str]) -> bool:
    return bool(_DIGITS.search(phone)) and codes.isdisjoint((*_WITH_TONES, "zh"))


def whole_phones(word: str, code: str) -> list[str]:
    """`word` has `_` between its phones. A flag stays, as one item."""
    phones: list[str] = []
    for place, part in enumerate(FLAG.split(word)):
        if place % 2:
            phones.append(part)
            continue
        for written, meant in _replacements(code).items():
            part = part.replace(written, meant)
        part = part if code in _WITH_TONES else _DIGITS.sub("", part)
        for phone in _NOT_IPA.sub("", part).split("_"):
            if not (sound := phone.lstrip("ˈˌ")):
                continue
            if not _only_modifies(sound):
                phones.append(phone)
            elif phones and not FLAG.match(phones[-1]):
                phones[-1] += sound
            elif sound == "ʲ":  # a glide into the word's first vowel
                phones.append("j")
    return phones


@cache
def _only_modifies(sound: str) -> bool:
    return all(unicodedata.category(each) in ("Mn", "Lm", "Nd") for each in sound)


def restore_contrasts(phrase: str, code: str, phones_of: Callable[[str], Words]) -> Words:
    """Russian конь is not кон, nor Korean 짜 자. Letters and phones are paired in order, word by word if need be."""
    words = phones_of(phrase)
    if code not in _LOST:
        return words
    spelling = unicodedata.normalize("NFD", phrase.lower())
    is_paired = [_restore(spelling, words, *contrast) for contrast in _LOST[code]]
    is_paired.append(code != "ru" or _move_stress(phrase.lower(), words))
    if all(is_paired) or len(apart := phrase.split()) == 1:
        return words
    middle = len(apart) // 2
    halves = (" ".join(half) for half in (apart[:middle], apart[middle:]))
    return [word for half in halves for word in restore_contrasts(half, code, phones_of)]


def _restore(spelling: str, words: Words, letters: str, marked: str, sound: str, lacking: str) -> bool:
    are_marked = [found.endswith(marked) for found in re.findall(letters, spelling)]
    if not any(are_marked):
        return True
    places = [
        (word, place)
        for word in words
        for place, phone in enumerate(word)
        if re.match(sound, phone) and not _is_first_of_two(word, place)
    ]
    if len(places) != len(are_marked):
        return False
    for (word, place), is_marked in zip(places, are_marked, strict=True):
        if is_marked and lacking not in word[place] and word[place] != "ɲ":
            word[place] += lacking
    return True


def _move_stress(spelling: str, words: Words) -> bool:
    """To the vowels that Russian text marks with an acute, which espeak ignores."""
    if _ACUTE not in spelling:
        return True
    letters = re.findall(f"([{''.join(_STRESSED)}])({_ACUTE}?)", spelling)
    places = [
        (word, place) for word in words for place, phone in enumerate(word) if re.match("[ˈˌ]?[aɑʌeɛəiɪoɵuʉy]", phone)
    ]
    if len(places) != len(letters):
        return False
    for (word, place), (letter, acute) in zip(places, letters, strict=True):
        if acute and not word[place].startswith("ˈ"):
            word[:] = ["ʌ" if phone == "ˈo" else phone.lstrip("ˈ") for phone in word]
            word[place] = f"ˈ{_STRESSED[letter]}"
    return True


def _is_first_of_two(word: list[str], place: int) -> bool:
    return place + 1 < len(word) and word[place + 1][0] == word[place][0]
