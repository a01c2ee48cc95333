"""English is taken for granted only while the text does not show otherwise."""

import re
from collections import Counter
from functools import cache
from typing import Any

import msgspec

from khumbu.errors import UserError
from khumbu.text.languages import Language, language_named

# Common in English, and words of hardly any other language.
_ENGLISH_WORD = re.compile(
    r"\b(?:the|and|of|that|you|your|with|this|have|are|what|they|she|his|from|not|it|please|there|were)\b", re.I
)
_PASSAGE_LETTERS, _LEAST_LETTERS, _PASSAGES_KEPT = 120, 40, 100
_LEAST_SHARE, _LEAST_PROBABILITY = 0.3, 0.9
_SENTENCE_WORDS, _SENTENCE_PROBABILITY, _SENTENCE_DOUBT = 3, 0.5, 0.01


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def other_language_of(text: str, language: Language) -> str | None:
    """The code of the language that one sentence is evidently in, if that is not the given one."""
    if len(text.split()) < _SENTENCE_WORDS or (language.code == "en" and _ENGLISH_WORD.search(text)):
        return None
    ranking = dict(_identifier().rank(text.lower()))
    code = next(iter(ranking))
    is_evident = ranking[code] >= _SENTENCE_PROBABILITY and ranking.get(language.code, 1) < _SENTENCE_DOUBT
    return str(code) if is_evident and code != "zxx" else None


class EnglishCheck(msgspec.Struct):
    """Takes the texts whose language nobody has stated. They are judged in passages, as one prompt says too little."""

    passage: str = ""
    passages: int = 0
    doubts: int = 0
    doubtful: list[str] = []

    def add(self, text: str) -> None:
        self.passage += f"{text} "
        if len(self.passage) >= _PASSAGE_LETTERS:
            self._end_passage()

    def __add__(self, other: "EnglishCheck") -> "EnglishCheck":
        doubtful = (self.doubtful + other.doubtful)[:_PASSAGES_KEPT]
        return EnglishCheck(other.passage, self.passages + other.passages, self.doubts + other.doubts, doubtful)

    def _end_passage(self) -> None:
        self.passages += 1
        if not _ENGLISH_WORD.search(self.passage):
            self.doubts += 1
            if len(self.doubtful) < _PASSAGES_KEPT:
                self.doubtful.append(self.passage[:1000].strip())
        self.passage = ""

    def other_language(self, least_share: float = _LEAST_SHARE) -> tuple[Language, str] | None:
        """With a passage in it, if a good part of the text is evidently not English."""
        if not self.passages and len(self.passage) >= _LEAST_LETTERS:
            self._end_passage()
        if not self.doubts or self.doubts < least_share * self.passages:
            return None
        verdicts = {passage: _identifier().classify(passage.lower()) for passage in self.doubtful}
        others = [
            (code, passage)
            for passage, (code, p) in verdicts.items()
            if code not in ("en", "zxx") and p >= _LEAST_PROBABILITY
        ]
        if len(others) / len(verdicts) * self.doubts < least_share * self.passages:
            return None
        ((commonest, _),) = Counter(code for code, _ in others).most_common(1)
        return language_named(commonest), next(passage for code, passage in others if code == commonest)


def language_of(text: str) -> str:
    """The code of most of it, or English's unless it is evidently another."""
    check, step = EnglishCheck(), max(4 * _PASSAGE_LETTERS, len(text) // _PASSAGES_KEPT)
    for start in range(0, len(text), step):
        check.add(text[start : start + 4 * _PASSAGE_LETTERS])
    return other[0].code if (other := check.other_language(least_share=0.5)) else "en"


def not_english(set_name: str, language: Language, passage: str) -> UserError:
    return UserError(
        f"no language is stated for the text of {set_name}, and it looks like {language.name}: {passage[:80]!r}. "
        f"Give --language {language.code}, or --language en if it is English. For several languages, give the corpus's "
        "table a `language` column."
    )
