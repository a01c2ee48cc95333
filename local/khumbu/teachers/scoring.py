"""Stage 7's tasks: the teacher's transcripts and their scores, and its sample of embeddings as one file."""

from collections.abc import Iterable
from contextlib import closing

from khumbu.arrays import Array
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.manifests import Cut
from khumbu.storage.archives import Hdf5Archive, load_array
from khumbu.table.calls import made_for
from khumbu.table.columns import Row
from khumbu.table.joining import visit_all
from khumbu.table.runner import write_rows
from khumbu.teachers.config import IN_WHISPER
from khumbu.text.languages import ENGLISH, is_stated, language_or_unknown
from khumbu.text.scoring import Score, score_file, summary_lines, words_by_rules, write_lines


def collect_embeddings(job: Job) -> None:
    job.facts["frames"] = 0

    def copy(cut: Cut, row: Row) -> None:
        job.facts["frames"] += archive.write(cut.id, [load_array(row.archive, row.key)]).shape[0]

    with closing(Hdf5Archive(job.output(job.path("embeddings")))) as archive:
        visit_all(job, job.task.group, copy)
    job.uses.clear()  # they were copied, not pointed to


MAX_WER = 50.0  # unless the user gives another


def transcribe_shard(job: Job) -> None:
    write_rows(job, made_for(job), lambda cut, frames: Row(cut.id, tokens=words_of(job, cut, frames)))


def words_of(job: Job, cut: Cut, frames: Iterable[Array]) -> list[str]:
    words: list[str] = made_for(job).words(frames, whispers_code(cut, job.settings.get("spoken_language")))
    return words


def whispers_code(cut: Cut, default: str | None) -> str:
    """Of the cut's language. It is empty if none is stated."""
    stated = cut.language if is_stated(cut.language) else default
    code = language_or_unknown(stated, ENGLISH).code if stated else ""
    return IN_WHISPER.get(code, code)


def score_set(job: Job) -> None:
    name, score, method = job.param("set", str), Score(), job.param("method", str)
    scoring_words = words_by_rules(**job.settings)

    def add(cut: Cut, row: Row) -> None:
        if cut.text is not None:
            score.add(cut.id, scoring_words(cut.text, cut.language), scoring_words(" ".join(row.tokens), cut.language))

    visit_all(job, name, add)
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
