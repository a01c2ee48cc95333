"""The Mandarin characters that are read by their part in the sentence, which pypinyin's dictionary cannot tell."""

import re
from collections.abc import Iterator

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
