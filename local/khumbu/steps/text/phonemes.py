"""Stage 6's phonemes: running the tokenizer over a shard, and putting its tokens on the cuts."""

from collections.abc import Callable

from khumbu.cuts.shards import CutSource
from khumbu.engine.job import Job
from khumbu.errors import Rejected
from khumbu.manifests import Cut
from khumbu.steps.index import Row, StoredFeatures, index_output, own_index, write_joined
from khumbu.steps.shards import cuts_of
from khumbu.storage import jsonl
from khumbu.text.espeak import LanguageSwitch
from khumbu.text.identify import EnglishCheck, not_english
from khumbu.text.languages import UnknownLanguage, is_stated
from khumbu.text.marks import Unreadable
from khumbu.text.tokenizer import tokenizer_for


def _spoken_text(cut: Cut) -> str:
    return cut.supervisions[0].spoken_text or ""


def phonemize_shard(job: Job) -> None:
    tokenize = tokenizer_for(job.settings)
    with jsonl.Writer(index_output(job)) as index:
        for cut in cuts_of(job):
            try:
                index.write(Row(cut.id, tokens=tokenize(_spoken_text(cut), cut.language)))
            except LanguageSwitch:
                index.write(Row(cut.id, dropped="texts in which espeak switches language"))
            except (Unreadable, UnknownLanguage) as why:
                index.write(Row(cut.id, fault=str(why).rstrip(".")))
            job.advance(cut.duration)


def _check_that_it_is_english(job: Job) -> None:
    check = EnglishCheck()
    for source in job.param("sources", list[CutSource]):
        for cut in source.read(job.work.root):
            if not is_stated(cut.language):
                check.add(_spoken_text(cut))
    if other := check.other_language():
        raise not_english(job.param("set", str), *other)


def join_phonemes(job: Job) -> None:
    if job.param("assumes_english", bool):
        _check_that_it_is_english(job)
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

    write_joined(job, job.path("manifest"), joiner_for)
    job.facts["symbols"] = sorted(symbols)
