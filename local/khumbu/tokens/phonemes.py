"""Stage 6's phonemes: running the tokenizer over a shard, and putting its tokens on the cuts."""

from khumbu.engine.job import Job
from khumbu.errors import Dropped, Incomplete, Rejected, Unreadable
from khumbu.manifests import Cut
from khumbu.table.columns import Row
from khumbu.table.extractor import CutFunction
from khumbu.table.joining import join_columns
from khumbu.table.layout import CutSource
from khumbu.table.runner import write_rows
from khumbu.text.espeak import LanguageSwitch
from khumbu.text.identify import EnglishCheck, not_english, other_language_of
from khumbu.text.languages import UnknownLanguage, is_stated, language_named
from khumbu.text.tags import without_sounds
from khumbu.text.tokenizer import tokenizer_for


def _spoken_text(cut: Cut) -> str:
    return cut.supervisions[0].spoken_text or ""


def phonemize_shard(job: Job) -> None:
    tokenize = tokenizer_for(job.settings)

    def row_of(cut: Cut) -> Row:
        other = None if is_stated(cut.language) else other_language_of(_spoken_text(cut), tokenize.language)
        try:
            return Row(cut.id, tokens=tokenize(_spoken_text(cut), cut.language), value=other)
        except Incomplete:
            raise Dropped("texts with a tag, such as <unk>, in place of words") from None
        except LanguageSwitch:
            raise Dropped("texts in which espeak switches language") from None
        except (Unreadable, UnknownLanguage) as why:
            raise Rejected(str(why).rstrip(".")) from None

    write_rows(job, CutFunction(row_of))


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
    symbols = set[str]()

    def add(cut: Cut, row: Row) -> None:
        if not row.tokens:
            is_sound = not without_sounds(_spoken_text(cut)).strip()
            raise Dropped("texts that only name a sound") if is_sound else Rejected("its text gives no tokens")
        if row.value:
            _doubt_language(job, cut, language_named(row.value).name)
        cut.custom = (cut.custom or {}) | {"tokens": row.tokens}
        # icefall's VALL-E reads the cut's tokens, and the one that it came from the supervision's.
        more = {"normalized_text": _spoken_text(cut), "tokens": {"text": row.tokens}}
        cut.supervisions[0].custom = (cut.supervisions[0].custom or {}) | more
        symbols.update(row.tokens)

    join_columns(job, add)
    job.facts["symbols"] = sorted(symbols)
