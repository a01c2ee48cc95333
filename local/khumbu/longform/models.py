"""Which model hears a recording. Only the corpus can tell which are needed, so tasks fetch them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec

from khumbu.engine.job import Job
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import Unavailable, UserError
from khumbu.longform.aligners import NONE, letters_by_id
from khumbu.longform.transcribers import convert, require_whisper
from khumbu.models.records import Model, fetch_model
from khumbu.teachers.config import MORE_FILES

ALIGNER, TRANSCRIBER = "--aligner", "--transcriber"


class SpeechModel(msgspec.Struct, frozen=True):
    kind: Literal["ctc", "whisper", "speech"]  # the last finds speech, and no words
    name: str = ""
    identity: str = ""
    folder: str = ""
    gigabytes: float = 0.0
    precision: str = ""


def fetch(work: WorkDir, source: str, flag: str) -> Model:
    check: Callable[..., Any] = letters_by_id if flag == ALIGNER else require_whisper
    try:
        return fetch_model(work, source, flag, partial(check, name=source), MORE_FILES if flag == TRANSCRIBER else ())
    except Unavailable as error:
        raise Unavailable(error.why, f"Give {flag} another name, a folder, or {NONE}.") from None


def get_model(job: Job) -> None:
    """A language's usual aligner may be out of reach. The work directory then keeps to doing without it."""
    source, flag = job.settings["model"], job.param("flag", str)
    try:
        fetch(job.work, source, flag)
    except Unavailable as error:
        if not job.settings.get("may_lack"):
            raise UserError(str(error)) from None
        job.facts["lacking"] = error.why
    else:
        job.facts["fetched"] = source, flag


def convert_transcriber(job: Job) -> None:
    convert(Path(job.param("folder", str)), job.output(job.path("converted")))
