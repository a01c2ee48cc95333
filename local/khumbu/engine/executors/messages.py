"""What the driver and its workers say to each other."""

import functools
import hashlib
import os
from typing import Literal

import msgspec

from khumbu import places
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
        from khumbu.engine.launchers.late_files import patience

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
    says_all: bool = False  # so the end of its log need not be shown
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
            f"a worker on {os.uname().nodename} has another version of khumbu in {places.LIBRARY} than the driver "
            f"({source_digest()}, not {origin.source}). Give every machine the same checkout, and rerun."
        )
    return msgspec.json.decode(data, type=Assignment)


@functools.cache
def source_digest() -> str:
    """Of the library and the scripts as they lie on disk: a version would miss a `git pull` while jobs wait in a queue.

    A recipe's own code is checked as it is loaded, by its `Reference`.
    """
    result = hashlib.sha256()
    for path in sorted({*places.PACKAGE.rglob("[!.]*.py"), *places.SCRIPTS.glob("[!.]*.py")}):
        result.update(os.fsencode(path.name) + b"\0" + path.read_bytes())
    return result.hexdigest()[:12]


def report_seconds(workers: int) -> float:
    """However many workers there are, the driver gets at most 100 reports of progress a second."""
    return max(0.5, workers / 100)
