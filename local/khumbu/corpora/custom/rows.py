"""What every form of corpus is read into."""

import os
import re

import msgspec

from khumbu.corpora.corpus import Segment
from khumbu.corpora.files import is_audio
from khumbu.corpora.members import Member


class Row(msgspec.Struct, omit_defaults=True, gc=False):
    """An utterance and its audio. Ids that are left empty are made from the path."""

    segment: Segment
    source: str  # the file and line that state it
    path: str | None  # relative to the corpus's folder, or absolute
    set: str | None = None  # None where the corpus names no set for it
    recording: str = ""
    declared_seconds: float | None = None
    channel: int | None = None
    command: str | None = None
    member: Member | None = None
    lacks_set: bool = False  # its table has a column of sets, and no cell there for it
    lacks_end: bool = False  # its table gives it a start, and neither an end nor a duration
    language: str = ""  # of its text, if a file's name says
    origin: str = ""  # the table or file that lists it
    real_path: str = ""  # without links, if that differs
    numbers: dict[str, str] = {}  # the fields that are numbers, as they were written


def is_a_turn(segment: Segment) -> bool:
    """A span with a speaker and no text."""
    return bool(segment.speaker) and segment.end is not None and not (segment.text or segment.text_path)


def lies_outside(path: str) -> bool:
    """Whether a walk of the corpus's folder would miss it."""
    return path.startswith(("/", ".")) or "/." in path


def faulty(name: str, source: str, fault: str, set_name: str | None = None) -> Row:
    return Row(Segment(name or source, fault=f"{source}: {fault}" if name else fault), source, None, set_name)


def recording_in(container: str, number: int) -> str:
    """These sort as the file holds them, so it is read from its start to its end."""
    return re.sub(r"\s+", "_", os.path.splitext(container)[0].replace("/", "-")) + f"-{number:07d}"


def id_from_path(path: str) -> str:
    """Of a path outside the corpus, only the last folder counts: the rest may move."""
    parts = path.split("/")[-2:] if path.startswith("/") else path.split("/")
    joined = "-".join(filter(None, parts))
    return re.sub(r"\s+", "_", joined.rpartition(".")[0] if is_audio(joined) else joined)
