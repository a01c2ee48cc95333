"""Stage 6's phonemes: choosing a tokenizer, running it over a shard, and putting its tokens on the cuts."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from khumbu.cuts.shards import cuts_of
from khumbu.engine.job import Job
from khumbu.features.index import Rejected, Row, StoredFeatures, own_index, write_joined
from khumbu.features.plan import ShardFiles
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.text.espeak import EspeakTokenizer, LanguageSwitch
from khumbu.text.pinyin import PinyinTokenizer

ESPEAK_SETTINGS = ("language", "with_stress", "tie", "language_switch")


@lru_cache(maxsize=1)
def make_tokenizer(text_extractor: str = "espeak", **options: Any) -> Callable[[str], list[str]]:
    """The options are named like the settings: keep_punctuation, and for espeak those of ESPEAK_SETTINGS."""
    if text_extractor == "espeak":
        return EspeakTokenizer(**options)
    return PinyinTokenizer({"pypinyin": False, "pypinyin_initials_finals": True}[text_extractor], **options)


def _spoken_text(cut: Cut) -> str:
    return cut.supervisions[0].spoken_text or ""


def phonemize_shard(job: Job) -> None:
    tokenize = make_tokenizer(**job.settings)
    with jsonl.Writer(job.output(job.work.root / job.param("files", ShardFiles).index)) as index:
        for cut in cuts_of(job):
            try:
                index.write(Row(cut.id, tokens=tokenize(_spoken_text(cut))))
            except LanguageSwitch:
                index.write(Row(cut.id, dropped="texts in which espeak switches language"))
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
            # icefall's VALL-E reads the cut's tokens, and the one that it came from the supervision's.
            more = {"normalized_text": _spoken_text(cut), "tokens": {"text": tokens}}
            cut.supervisions[0].custom = (cut.supervisions[0].custom or {}) | more
            symbols.update(tokens)
            return cut

        return join

    write_joined(job, job.work.tokenized_cuts(job.param("set", str)), joiner_for)
    job.facts["symbols"] = sorted(symbols)
