"""Pinyin as VALL-E's tokens: syllables or their two halves, with `-` between syllables and `_` for a space."""

import re
from collections.abc import Iterator

from khumbu.text.marks import WORD_SEPARATOR
from khumbu.text.normalize import straighten_quotes
from khumbu.text.scripts import to_simplified

PARTICLES = re.compile("[地得儿兒]")
# The words in which 儿 is a child, and a syllable of its own.
_A_CHILD = re.compile(
    "(?:[女婴幼孤胎健男少育患宠妻侄乞乳产弃孙娇小]|新生|幸运|混血|流浪|低能|畸形|残疾|试管|笛卡|安琪)儿"
)
_ALWAYS_A_SUFFIX = re.compile("[这那哪点会玩]儿")
_ADVERB = re.compile(r"(.)\1地")
# By the first letters of jieba's parts of speech: what 地 is the ground after, and what 得 is `must` after.
_BEFORE_A_NOUN, _BEFORE_A_VERB = tuple("rqfpcuxst"), tuple("rdntc")

_Word = tuple[str, str]


def particle_readings(text: str) -> dict[int, str]:
    """By their places in a text of simplified characters. The suffix 儿, which is no syllable, is `r5`."""
    if not PARTICLES.search(text):
        return {}
    import rjieba

    words, readings, start = [("", "x"), *rjieba.tag(text, False), ("", "x")], dict[int, str](), 0
    for before, word, after in zip(words, words[1:], words[2:], strict=False):
        readings |= {start + place: reading for place, reading in _readings_in(word, before, after)}
        start += len(word[0])
    return readings


def _readings_in(tagged: _Word, before: _Word, after: _Word) -> Iterator[tuple[int, str]]:
    word, kind = tagged
    leads_on = after[1] != "x"
    if word == "地" and len(before[0]) > 1 and not before[1].startswith(_BEFORE_A_NOUN):
        yield from ([(0, "de5")] if after[1][0] in "vp" or before[1][0] in "adzbil" else [])
    elif _ADVERB.fullmatch(word):
        yield 2, "de5"
    elif word == "得" and leads_on and after[0] not in ("了", "过", "到"):
        if before[1][0] in "vazb":
            yield 0, "de5"
        elif before[1].startswith(_BEFORE_A_VERB) and before[0] != "不" and after[1][0] in "vapdn":
            yield 0, "dei3"
    elif len(word) == 3 and word[1] == "得" and kind == "v" and word[0] not in "不取获赢":
        yield 1, "de5"
    elif found := _ALWAYS_A_SUFFIX.search(word):
        yield found.end() - 1, "r5"
    elif word.endswith("儿") and not kind.startswith("nr") and not _A_CHILD.search(before[0] + word):
        yield from ([(len(word) - 1, "r5")] if len(word) > 1 or before[1][0] not in "xru" else [])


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
