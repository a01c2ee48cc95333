"""What the driver and its workers say to each other."""

import functools
import hashlib
import os
from pathlib import Path
from typing import Literal

import msgspec

from khumbu import paths
from khumbu.engine.job import Context
from khumbu.engine.task import Task
from khumbu.errors import UserError

FORMAT_VERSION = 1
# A worker's exit code when a task raised or was refused, which another try would not mend.
TASK_FAILED = 3


class Remote(msgspec.Struct, frozen=True):
    """For a worker that may run on another machine, long after it was asked for."""

    source: str
    file_patience: float

    @classmethod
    def of_this_driver(cls) -> "Remote":
        from khumbu.launchers.late_files import patience

        return cls(source_digest(), patience())


class Assignment(msgspec.Struct, kw_only=True):
    format: int = FORMAT_VERSION
    context: Context
    lease: str
    tasks: list[Task]
    number: int  # among the workers of its machine, where that is known
    threads: int
    report_seconds: float = 0.2
    remote: Remote | None = None


class Event(msgspec.Struct, omit_defaults=True):
    kind: Literal["started", "advanced", "done", "failed", "died"]
    task: int = 0  # its place in the assignment
    seconds: float = 0.0
    text: str = ""
    code: int = 0  # of a worker that died


class _Origin(msgspec.Struct):
    """The part of an assignment that every version must be able to read."""

    class Source(msgspec.Struct):
        source: str

    remote: Source | None = None


def decode_assignment(data: bytes) -> Assignment:
    origin = msgspec.json.decode(data, type=_Origin).remote
    if origin and origin.source != source_digest():
        raise UserError(
            f"a worker on {os.uname().nodename} has another version of khumbu in {paths.LIBRARY} than the driver "
            f"({source_digest()}, not {origin.source}). Give every machine the same checkout, and rerun."
        )
    return msgspec.json.decode(data, type=Assignment)


@functools.cache
def source_digest() -> str:
    """Of the library as it lies on disk: a version number would miss a `git pull` while jobs wait in a queue."""
    result, library = hashlib.sha256(), Path(__file__).parents[1]
    for path in sorted(library.rglob("[!.]*.py")):
        result.update(os.fsencode(path.relative_to(library)) + b"\0" + path.read_bytes())
    return result.hexdigest()[:12]


def report_seconds(workers: int) -> float:
    """However many workers there are, the driver gets at most 100 reports of progress a second."""
    return max(0.5, workers / 100)
