"""Phonemes from espeak."""

import re
import unicodedata
from functools import cache
from pathlib import Path

from khumbu.errors import Unreadable
from khumbu.text.espeak_repairs import FLAG, restore_contrasts, whole_phones
from khumbu.text.languages import ENGLISH, Language
from khumbu.text.marks import STRESS, PhraseTokenizer

_DICTIONARIES = {"nb": "no", "hyw": "hy"}  # where they are not named for the language
_UNUSABLE = ("th", "my", "shn")  # these voices lose vowels and tones
_VOICES = {"en-ca": "en-us", "en-ph": "en-us", "en-pr": "en-us", "es-es": "es", "es-gq": "es"}
_VOICES_ABROAD = {"en": "en-gb", "es": "es-419"}
# Their spelling or their dictionary sets words apart by stress alone: hablo and habló.
STRESS_TELLS_WORDS_APART = frozenset("an be bg ca el es grc it ja lt pt ru uk".split())
_TIE = "\u0361"
# Before a letter that follows another, whatever modifiers and accents lie between them.
_INSIDE_A_PHONE = re.compile(r"([^\W\d\u02b0-\u02ff][\u02b0-\u036f]*)(?=[^\W\d\u02b0-\u02ff])")
_NAMED_ONE_BY_ONE = re.compile(r"[^\w\s'.,:-]|[\u3400-\u9fff\U00020000-\U0003ffff]")  # symbols, and Chinese characters


class LanguageSwitch(Exception):
    """espeak reads a part of the text as another language, and such texts are to be left out."""


@cache
def espeak_reads(code: str) -> bool:
    """Without loading it. It lists voices whose dictionaries it lacks."""
    if code == ENGLISH.code:
        return True
    import espeakng_loader

    return (
        code not in _UNUSABLE
        and Path(espeakng_loader.get_data_path(), f"{_DICTIONARIES.get(code, code)}_dict").exists()
    )


def voice_for(language: Language, voices: list[str]) -> str:
    """The nearest: es-MX gets es-419, and fr-CA fr-fr."""
    named = {voice.lower(): voice for voice in voices}
    abroad = _VOICES_ABROAD.get(language.code, "") if language.region != Language(language.code).region else ""
    regional = f"{language.code}-{language.region}"
    choices = str(language), _VOICES.get(regional, regional), abroad, str(Language(language.code))
    own = (name for name in named if name.partition("-")[0] == language.code)
    return named[next(name for name in (*choices, *own) if name in named)]


class EspeakTokenizer(PhraseTokenizer):
    """`with_stress` None keeps the main stress in those languages in which it tells words apart."""

    def __init__(
        self,
        language: Language = ENGLISH,
        with_stress: bool | None = None,
        tie: bool = False,
        keep_punctuation: bool = True,
        language_switch: str = "remove-flags",
    ) -> None:
        import espeakng_loader
        from phonemizer.backend.espeak.wrapper import EspeakWrapper

        super().__init__(keep_punctuation)
        EspeakWrapper.set_library(espeakng_loader.get_library_path())
        EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
        self._espeak = EspeakWrapper()
        self._espeak.set_voice(voice_for(language, [voice.language for voice in self._espeak.available_voices()]))
        keeps_main_stress = with_stress is None and language.code in STRESS_TELLS_WORDS_APART
        self._stress_dropped = dict.fromkeys(
            map(ord, "" if with_stress else "ˌ" if keeps_main_stress else f"{STRESS}ˌ")
        )
        self._language, self._tie, self._language_switch = language, tie, language_switch
        self._has_name_for = cache(lambda character: not FLAG.search(self._espeak.text_to_phonemes(character)))

    def words(self, phrase: str) -> list[list[str]]:
        for character in _NAMED_ONE_BY_ONE.findall(phrase):
            if unicodedata.category(character)[0] in "SPL" and not self._has_name_for(character):
                raise Unreadable(f"espeak would read {character!r} in English, not {self._language.name}; write it out")
        words = restore_contrasts(phrase, self._language.code, self._phones)
        if self._language_switch == "remove-utterance" and any(FLAG.match(phone) for word in words for phone in word):
            raise LanguageSwitch
        return [[token for phone in word for token in self._tokens(phone)] for word in words]

    def _phones(self, phrase: str) -> list[list[str]]:
        pieces = phrase.split() if self._language.code == "ko" else [phrase]  # which it would run together
        words = " ".join(map(self._espeak.text_to_phonemes, pieces)).split()
        return [whole_phones(word, self._language.code) for word in words]

    def _tokens(self, phone: str) -> list[str]:
        if FLAG.match(phone):
            return ["(", phone[1:-1].replace("-", ""), ")"] if self._language_switch == "keep-flags" else []
        phone = phone.translate(self._stress_dropped)
        return [_INSIDE_A_PHONE.sub(rf"\1{_TIE}", phone) if self._tie else phone]
