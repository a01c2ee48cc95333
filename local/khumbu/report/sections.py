"""The sections that a stage may ask of the report. Each has a template, and a function that gives what that shows."""

from typing import NamedTuple


class Section(NamedTuple):
    """Its content may have `cards` and `notices` for the top of the page."""

    name: str  # of its template
    content: str  # names a function that takes the `Report`
    is_of_the_data: bool = False  # those come before the accounts
    is_always_shown: bool = False  # also before its stage has run


RECORDINGS = Section("recordings", "khumbu.report.recordings:recordings", is_of_the_data=True)
VOICES = Section("voices", "khumbu.report.voices:voices", is_of_the_data=True)
CORPUS = Section("corpus", "khumbu.report.corpus:corpus", is_of_the_data=True)
SAMPLES = Section("samples", "khumbu.report.samples:samples", is_of_the_data=True)
SCORES = Section("scores", "khumbu.report.corpus:scores", is_of_the_data=True)
MEASURES = Section("measures", "khumbu.report.corpus:measures", is_of_the_data=True)
UNSPELT = Section("unspelt", "khumbu.report.corpus:unspelt")
AUDIT = Section("audit", "khumbu.report.corpus:audit", is_always_shown=True)
CORRECTIONS = Section("corrections", "khumbu.report.corpus:corrections", is_of_the_data=True)
ADAPTING = Section("adapting", "khumbu.report.models:adapting")
CODEBOOKS = Section("codebooks", "khumbu.report.models:codebooks")
TRAINING = Section("training", "khumbu.report.models:training")
STUDENTS = Section("students", "khumbu.report.models:students")
