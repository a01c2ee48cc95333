"""The teacher's transcripts, and their scores."""

from collections.abc import Callable, Iterable

from khumbu.arrays import Array
from khumbu.counts import Amount
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.longform.transcribers import IN_WHISPER
from khumbu.manifests import Cut
from khumbu.steps.extraction import extractor_of, write_rows
from khumbu.steps.index import Row, joined, own_index
from khumbu.text.languages import ENGLISH, is_stated, language_or_unknown
from khumbu.text.scoring import Score, score_file, summary_lines, words_by_rules, write_lines

MAX_WER = 50.0  # unless the user gives another


def transcribe_shard(job: Job) -> None:
    write_rows(job, lambda cut, frames: Row(cut.id, tokens=words_of(job, cut, frames)))


def words_of(job: Job, cut: Cut, frames: Iterable[Array]) -> list[str]:
    stated = cut.language if is_stated(cut.language) else job.settings.get("spoken_language")
    code = language_or_unknown(stated, ENGLISH).code if stated else ""
    words: list[str] = extractor_of(job).words(frames, IN_WHISPER.get(code, code))
    return words


def score_set(job: Job) -> None:
    name, score, index_of = job.param("set", str), Score(), own_index(job)
    method = job.param("method", str)
    scoring_words = words_by_rules(**job.settings)

    def scorer_for(shard: int) -> Callable[[Cut], Cut]:
        index = index_of(shard)

        def add(cut: Cut) -> Cut:
            said = scoring_words(" ".join(index.row(cut).tokens), cut.language)
            if cut.text is not None:
                score.add(cut.id, scoring_words(cut.text, cut.language), said)
            return cut

        return add

    with Accounts(job, name, job.param("taken", Amount)) as accounts:
        for _ in joined(job, accounts, scorer_for):
            pass
    for kind, lines in (
        ("recogs", score.recogs_lines()),
        ("errs", score.errs_lines()),
        ("wer-summary", summary_lines({method: score.wer})),
    ):
        write_lines(job.output(score_file(job.path("folder"), kind, name, method)), lines)
    job.facts |= {"wer": score.wer, "line": score.log_line(f"{name}-{method}"), "default_limit": MAX_WER}


def refuse_teacher(job: Job) -> None:
    wer, limit = job.param("wer", float), job.settings["max_teacher_wer"]
    raise UserError(
        f"the teacher's WER on {job.task.label} is {wer:.2f}%, above --max-teacher-wer {limit:g}, so it may not suit "
        f"this data. Its errors are in {job.path('folder')}. Choose another --teacher, or raise the limit."
    )
