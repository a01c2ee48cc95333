"""What the engine asks of an executor, and the events by which workers report."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, Protocol

import msgspec

from khumbu.engine.task import Step, Task


class Executor(Protocol):
    """A grid or Dask back end is one more of these. All of them end in `worker.run_task`."""

    def run(self, step: Step, tasks: list[Task], on_advance: Callable[[float], None]) -> None:
        """Run the tasks, which come longest first, or raise UserError naming the one that failed."""

    def close(self) -> None:
        """Stop every process that it started."""


class Event(msgspec.Struct, omit_defaults=True):
    kind: Literal["started", "advanced", "done", "failed"]
    seconds: float = 0.0
    text: str = ""


def log_tail(log: Path, lines: int = 8) -> str:
    """The end of a log, set off for an error message."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 4096))
            tail = file.read().decode(errors="replace").splitlines()[-lines:]
    except OSError:
        return ""
    return "".join(f"\n  | {line}" for line in tail)
