"""The sections that a stage may ask of the report. Each has a template, and a function that gives what that shows."""

from collections.abc import Callable
from typing import Any, NamedTuple

from khumbu.deferred import on_first_use

with on_first_use():
    from khumbu.report.corpus import audit, corpus, measures, unspelt
    from khumbu.report.models import codebooks, students, training
    from khumbu.report.recordings import recordings
    from khumbu.report.samples import samples
    from khumbu.report.scores import scores


class Section(NamedTuple):
    """Its content may have `cards` and `notices` for the top of the page."""

    name: str  # of its template
    content: Callable[..., dict[str, Any]]  # takes the `Report`
    is_of_the_data: bool = False  # those come before the accounts
    is_always_shown: bool = False  # also before its stage has run


RECORDINGS = Section("recordings", recordings, is_of_the_data=True)
CORPUS = Section("corpus", corpus, is_of_the_data=True)
SAMPLES = Section("samples", samples, is_of_the_data=True)
SCORES = Section("scores", scores, is_of_the_data=True)
MEASURES = Section("measures", measures, is_of_the_data=True)
UNSPELT = Section("unspelt", unspelt)
AUDIT = Section("audit", audit, is_always_shown=True)
CODEBOOKS = Section("codebooks", codebooks)
TRAINING = Section("training", training)
STUDENTS = Section("students", students)
