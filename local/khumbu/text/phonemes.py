"""Phonemes from espeak, as VALL-E's tokens: one for each phone and each mark, and `_` between words."""

import logging
import re
from collections.abc import Callable
from functools import lru_cache

from khumbu.cuts.shards import cuts_of
from khumbu.engine.job import Job
from khumbu.errors import UserError, did_you_mean
from khumbu.features.index import Rejected, Row, StoredFeatures, own_index, write_joined
from khumbu.features.plan import ShardFiles
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.text.normalize import straighten_quotes

WORD_SEPARATOR = "_"
# Marks, and the spaces around them, except between digits, where they belong to a number.
_MARKS = re.compile(r'(\s*(?:(?:[;!?¡¿—…"«»(){}\[\]。，、；：！？]|(?<!\d)[.,:]|[.,:](?!\d))\s*)+)')  # noqa: RUF001
_TOKEN = re.compile(r"\w+|[^\w\s]")


class EspeakTokenizer:
    """A text's tokens depend on that text alone. Marks are handled here, as phonemizer can lose lines."""

    def __init__(self, language: str = "en-us") -> None:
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
            language, punctuation_marks=re.compile(r"(?!)"), language_switch="remove-flags", logger=quiet
        )
        self._separator = Separator(word=" ", phone="|")

    def __call__(self, text: str) -> list[str]:
        text = " ".join(straighten_quotes(text).split())
        if text.isupper():
            text = text.lower()  # espeak spells out capitals that could be an abbreviation: IT, US
        tokens: list[str] = []
        for place, part in enumerate(_MARKS.split(text)):
            if place % 2:
                tokens += part.replace(" ", WORD_SEPARATOR)
            elif part:
                tokens += self._words(part)
        return tokens

    def _words(self, text: str) -> list[str]:
        phones = " ".join(self._backend.phonemize([text], self._separator, strip=True))
        tokens: list[str] = []
        for word in phones.split():
            if found := _TOKEN.findall(word.replace("|", " ")):
                tokens += [WORD_SEPARATOR, *found]
        return tokens[1:]


_loaded = lru_cache(maxsize=1)(EspeakTokenizer)


def phonemize_shard(job: Job) -> None:
    tokenize = _loaded(job.settings["language"])
    with jsonl.Writer(job.output(job.work.root / job.param("files", ShardFiles).index)) as index:
        for cut in cuts_of(job):
            index.write(Row(cut.id, tokens=tokenize(cut.text or "")))
            job.advance(cut.duration)


def join_phonemes(job: Job) -> None:
    codes = job.param("codes", StoredFeatures) if job.task.params["codes"] else None
    index_of, symbols = own_index(job), set()

    def joiner_for(shard: int) -> Callable[[Cut], Cut]:
        index = index_of(shard)
        attach_codes = codes.attacher(job, shard) if codes else None

        def join(cut: Cut) -> Cut:
            if not (tokens := index.row(cut).tokens):
                raise Rejected("its text gives no tokens")
            cut = attach_codes(cut) if attach_codes else cut
            cut.custom = (cut.custom or {}) | {"tokens": tokens}
            for supervision in cut.supervisions:
                supervision.custom = (supervision.custom or {}) | {"normalized_text": supervision.text}
            symbols.update(tokens)
            return cut

        return join

    write_joined(job, job.work.tokenized_cuts(job.param("set", str)), joiner_for)
    job.facts["symbols"] = sorted(symbols)
