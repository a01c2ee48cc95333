"""What the launchers ask of a batch scheduler."""

import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar, NamedTuple

from khumbu.errors import UserError

_ANSWER_SECONDS = 120


class Refused(UserError):
    """A scheduler's command failed; the message has its reason."""


class Phase(Enum):
    LIVE = auto()  # waiting or running
    IMPOSSIBLE = auto()  # it would wait for ever
    STUCK = auto()  # in an error state, until someone deletes it
    KILLED = auto()
    FAILED = auto()
    SUCCEEDED = auto()


class TaskState(NamedTuple):
    phase: Phase
    fate: str = ""  # follows "the task"


@dataclass(frozen=True)
class Submission:
    command: list[str]  # the site's
    options: list[str]
    name: str
    output: Path
    script: list[str]  # and its arguments
    tasks: range | None  # None for a job that is no array
    at_once: int | None


class Scheduler(ABC):
    """A job that is no array has the one task 1."""

    launcher: ClassVar[str]
    title: ClassVar[str]
    config_file: ClassVar[str]
    built_in_config: ClassVar[str]
    index_variable: ClassVar[str]
    logged_variables: ClassVar[str] = ""  # a prefix
    limit_is_in_config: ClassVar[bool]  # whether the site's file translates --max-jobs-run
    _SUBMITTED: ClassVar[str]

    def job_in(self, answer: str) -> str | None:
        found = re.search(self._SUBMITTED, answer, re.MULTILINE)
        return found[1] if found else None

    @abstractmethod
    def submit(self, submission: Submission) -> str:
        """The scheduler's answer."""

    @abstractmethod
    def array_limit(self) -> int | None:
        """The most tasks of an array that starts at 1."""

    @abstractmethod
    def survey(self, jobs: Sequence[str]) -> dict[tuple[str, int], TaskState]:
        """The tasks that it still lists, by one question however many there are."""

    def post_mortem(self, job: str) -> dict[int, TaskState]:
        """What can be learnt quickly of tasks that it no longer lists."""
        return {}

    @abstractmethod
    def why_waiting(self, job: str) -> str: ...

    @abstractmethod
    def scripts(self) -> dict[str, str]:
        """This user's live jobs, each with its script's path."""

    @abstractmethod
    def cancel(self, jobs: Sequence[str]) -> None: ...

    @abstractmethod
    def cancel_tasks(self, job: str, tasks: Sequence[int]) -> None: ...


def ask(*command: str, seconds: float = _ANSWER_SECONDS, check: bool = True) -> str:
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, check=False)
    except FileNotFoundError:
        raise Refused(f"{command[0]} is not on the PATH. Is this a submit host?") from None
    except subprocess.TimeoutExpired:
        raise Refused(f"{command[0]} gave no answer in {seconds:g} s.") from None
    output, errors = (stream.decode(errors="replace") for stream in (result.stdout, result.stderr))
    if result.returncode and check:
        lines = [line.strip() for line in (errors + output).splitlines() if line.strip() not in ("", "Exiting.")]
        raise Refused("; ".join(lines) or f"{command[0]} exited with code {result.returncode}")
    return output


def output_option(path: Path) -> str:
    """Schedulers give a meaning to $, %, colons and commas in this path, so an odd one goes unused."""
    return str(path) if re.fullmatch(r"[\w./+=@-]+", str(path)) else "/dev/null"


def task_numbers(text: str) -> list[int]:
    """From `1,4-10:2`, as both schedulers write them."""
    parts = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", text.partition("%")[0])
    return [n for first, last, step in parts for n in range(int(first), int(last or first) + 1, int(step or 1))] or [1]
