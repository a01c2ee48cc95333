"""Phonemes from espeak, as VALL-E's tokens: one for each phone and each mark, and `_` between words."""

import logging
import re

from khumbu.errors import UserError, did_you_mean
from khumbu.text.normalize import straighten_quotes

WORD_SEPARATOR = "_"
_ALWAYS_MARKS = ';!?¡¿—–…"«»‹›(){}\\[\\]。，、；：！？（）《》〈〉「」『』【】،؛؟।॥'  # noqa: RUF001
# Marks, and the spaces around them, except between digits, where they belong to a number.
_MARKS = re.compile(rf"(\s*(?:(?:[{_ALWAYS_MARKS}]|(?<!\d)[.,:]|[.,:](?!\d))\s*)+)")
_DASH = re.compile(r"--+|(?<= )-(?= )")
_TOKEN = re.compile(r"\w+|[^\w\s]")
_FLAG = re.compile(r"\([a-z][a-z0-9-]*\)")  # names the language that espeak reads on in
_TIE = "\u0361"
# Before a letter that follows another, whatever modifiers and accents lie between them.
_INSIDE_A_PHONE = re.compile(r"([^\W\d\u02b0-\u02ff][\u02b0-\u036f]*)(?=[^\W\d\u02b0-\u02ff])")


class LanguageSwitch(Exception):
    """espeak reads a part of the text as another language, and such texts are to be left out."""


class EspeakTokenizer:
    """A text's tokens depend on that text alone. Marks are handled here, as phonemizer can lose lines."""

    def __init__(
        self,
        language: str = "en-us",
        with_stress: bool = False,
        tie: bool = False,
        keep_punctuation: bool = True,
        language_switch: str = "remove-flags",
    ) -> None:
        import espeakng_loader
        from phonemizer.backend import EspeakBackend
        from phonemizer.backend.espeak.wrapper import EspeakWrapper
        from phonemizer.separator import Separator

        EspeakWrapper.set_library(espeakng_loader.get_library_path())
        EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
        if language not in (known := EspeakBackend.supported_languages()):
            raise UserError(f"--language: espeak has no {language!r}.{did_you_mean(language, known)}")
        # espeak joins words such as "of the" by design, which phonemizer would warn of on every line.
        quiet = logging.Logger("phonemizer", logging.ERROR)
        self._backend = EspeakBackend(
            language, punctuation_marks=re.compile(r"(?!)"), with_stress=with_stress, logger=quiet
        )
        self._separator = Separator(word=" ", phone="|")
        self._tie, self._keep_punctuation, self._language_switch = tie, keep_punctuation, language_switch

    def __call__(self, text: str) -> list[str]:
        text = _DASH.sub("—", " ".join(straighten_quotes(text).split()))
        if text.isupper():
            text = text.lower()  # espeak spells out capitals that could be an abbreviation: IT, US
        tokens: list[str] = []
        for place, part in enumerate(_MARKS.split(text)):
            if place % 2:
                tokens += part.replace(" ", WORD_SEPARATOR) if self._keep_punctuation else ()
            elif part and (words := self._words(part)):
                tokens += [WORD_SEPARATOR, *words] if tokens and not self._keep_punctuation else words
        return tokens

    def _words(self, text: str) -> list[str]:
        phones = " ".join(self._backend.phonemize([text], self._separator, strip=True))
        if self._language_switch == "remove-utterance" and _FLAG.search(phones):
            raise LanguageSwitch
        if self._language_switch != "keep-flags":
            phones = _FLAG.sub("", phones)
        tokens: list[str] = []
        for word in phones.split():
            if found := [token for phone in word.split("|") for token in self._of_phone(phone)]:
                tokens += [WORD_SEPARATOR, *found]
        return tokens[1:]

    def _of_phone(self, phone: str) -> list[str]:
        if self._tie and phone and not _FLAG.search(phone):
            return [_INSIDE_A_PHONE.sub(rf"\1{_TIE}", phone)]
        return _TOKEN.findall(phone)
