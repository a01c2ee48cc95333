"""Text to phoneme tokens, each language by a back end that can read it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from khumbu.errors import Incomplete, Unreadable
from khumbu.text.casing import lower
from khumbu.text.espeak import EspeakTokenizer, espeak_reads
from khumbu.text.japanese import JapaneseTokenizer
from khumbu.text.languages import CHINESE, ENGLISH, Language, language_named, spoken_language
from khumbu.text.mandarin import MandarinTokenizer
from khumbu.text.numbers import spell_for_phonemes
from khumbu.text.pinyin import PinyinTokenizer
from khumbu.text.scripts import compiled, foreign_words
from khumbu.text.tags import TAG, without_sounds

_IN_HALVES = {"espeak": None, "pypinyin": False, "pypinyin_initials_finals": True}


def has_phonemes(language: Language) -> bool:
    return language.code in ("zh", "ja") or espeak_reads(language.code)


class Tokenizer:
    """The options are named like the settings."""

    def __init__(
        self,
        text_extractor: str = "espeak",
        language: str | None = None,
        with_stress: bool | None = None,
        keep_punctuation: bool = True,
        **espeak_options: Any,
    ) -> None:
        self._pinyin_in_halves = _IN_HALVES[text_extractor]
        self.language = language_named(language) if language else ENGLISH if text_extractor == "espeak" else CHINESE
        self._with_stress, self._keep_punctuation, self._espeak_options = with_stress, keep_punctuation, espeak_options
        self._back_end = lru_cache(maxsize=None)(self._new_back_end)
        self._espeak = lru_cache(maxsize=None)(self._new_espeak)

    def __call__(self, text: str, language: str | None = None) -> list[str]:
        spoken = spoken_language(language, self.language)
        if not has_phonemes(spoken):
            raise Unreadable(
                f"no back end reads {spoken.name}; leave out the phonemes (--token-types) or the text (--exclude-ids)"
            )
        if tag := TAG.search(text := without_sounds(text)):
            raise Incomplete(f"{tag[0][:40]} stands for words that the text lacks, so it has no phonemes")
        # A Greek letter by itself is a symbol, which has a name in other languages.
        if foreign := [word for word in foreign_words(text, spoken) if not compiled(r"\p{sc=Grek}").fullmatch(word)]:
            raise Unreadable(
                f"{foreign[0][:40]!r} cannot be read as {spoken.name}; "
                "state the utterance's language, with --language or in a `language` column"
            )
        text = spell_for_phonemes(text, spoken)
        if text.isupper() and spoken.code not in ("zh", "ja"):
            text = lower(text, spoken)  # espeak spells out capitals that could be an abbreviation: IT, US
        return self._back_end(spoken)(text)

    def _new_back_end(self, language: Language) -> Callable[[str], list[str]]:
        if language.code == "ja":
            return JapaneseTokenizer(self._with_stress, self._keep_punctuation)
        if language.code != "zh":
            return self._espeak(language)
        if self._pinyin_in_halves is None:
            return MandarinTokenizer(lambda: self._espeak(ENGLISH), self._keep_punctuation)
        return PinyinTokenizer(self._pinyin_in_halves, self._keep_punctuation)

    def _new_espeak(self, language: Language) -> EspeakTokenizer:
        return EspeakTokenizer(
            language, self._with_stress, keep_punctuation=self._keep_punctuation, **self._espeak_options
        )


@lru_cache(maxsize=1)
def make_tokenizer(text_extractor: str = "espeak", **options: Any) -> Tokenizer:
    return Tokenizer(text_extractor, **options)


def tokenizer_for(settings: dict[str, Any]) -> Tokenizer:
    """From a task's settings, in which with_stress false leaves the matter to each language, unless `unstressed`."""
    options = dict(settings)
    options["with_stress"] = False if options.pop("unstressed", False) else options.get("with_stress") or None
    return make_tokenizer(**options)
