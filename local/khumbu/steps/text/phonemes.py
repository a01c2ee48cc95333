"""Stage 6's phonemes: running the tokenizer over a shard, and putting its tokens on the cuts."""

from collections.abc import Callable

from khumbu.cuts.shards import CutSource
from khumbu.engine.job import Job
from khumbu.errors import Dropped, Incomplete, Rejected, Unreadable
from khumbu.manifests import Cut
from khumbu.steps.index import Row, StoredFeatures, index_output, own_index, write_joined
from khumbu.steps.shards import cuts_of
from khumbu.storage import jsonl
from khumbu.text.espeak import LanguageSwitch
from khumbu.text.identify import EnglishCheck, not_english, other_language_of
from khumbu.text.languages import UnknownLanguage, is_stated, language_named
from khumbu.text.tags import without_sounds
from khumbu.text.tokenizer import tokenizer_for


def _spoken_text(cut: Cut) -> str:
    return cut.supervisions[0].spoken_text or ""


def phonemize_shard(job: Job) -> None:
    tokenize = tokenizer_for(job.settings)
    with jsonl.Writer(index_output(job)) as index:
        for cut in cuts_of(job):
            other = None if is_stated(cut.language) else other_language_of(_spoken_text(cut), tokenize.language)
            try:
                index.write(Row(cut.id, tokens=tokenize(_spoken_text(cut), cut.language), value=other))
            except Incomplete:
                index.write(Row(cut.id, dropped="texts with a tag, such as <unk>, in place of words"))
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


def _doubt_language(job: Job, cut: Cut, looks_like: str) -> None:
    """The user's word comes before a guess, so under --language it is only counted."""
    if job.param("assumes_english", bool):
        raise Rejected(
            f"no language is stated for its text, which looks like {looks_like}; "
            "give the corpus a `language` column, or give --language en if it is English"
        )
    job.facts.setdefault("foreign", [0, cut.id, looks_like])[0] += 1


def join_phonemes(job: Job) -> None:
    if job.param("assumes_english", bool):
        _check_that_it_is_english(job)
    codes = job.param("codes", StoredFeatures) if job.task.params["codes"] else None
    index_of, symbols = own_index(job), set()

    def joiner_for(shard: int) -> Callable[[Cut], Cut]:
        index = index_of(shard)
        attach_codes = codes.attacher(job, shard) if codes else None

        def join(cut: Cut) -> Cut:
            if not (tokens := (row := index.row(cut)).tokens):
                is_sound = not without_sounds(_spoken_text(cut)).strip()
                raise Dropped("texts that only name a sound") if is_sound else Rejected("its text gives no tokens")
            if row.value:
                _doubt_language(job, cut, language_named(row.value).name)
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
