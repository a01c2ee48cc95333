"""The worker process. Every executor runs its tasks through `run_task`, so their outputs are the same."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import msgspec

from khumbu.engine.job import Context, Job
from khumbu.engine.task import Task
from khumbu.errors import UserError
from khumbu.executors.base import Event
from khumbu.executors.machine import WORKER_VARIABLES
from khumbu.processes import end_with_parent

_REPORT_EVERY_SECONDS = 0.2


class Assignment(msgspec.Struct):
    context: Context
    tasks: list[Task]


def run_task(task: Task, context: Context, report: Callable[[Event], None]) -> bool:
    unreported, last_report = 0.0, time.monotonic()

    def advance(seconds: float) -> None:
        nonlocal unreported, last_report
        unreported += seconds
        if time.monotonic() - last_report > _REPORT_EVERY_SECONDS:
            report(Event("advanced", unreported))
            unreported, last_report = 0.0, time.monotonic()

    print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {task}", flush=True)
    report(Event("started", text=str(task)))
    try:
        Job(task, context, advance).run()
    except UserError as error:
        report(Event("failed", text=str(error)))
        return False
    except Exception as error:
        report(Event("failed", text=f"{task} failed with {type(error).__name__}: {error}"))
        traceback.print_exc()
        return False
    report(Event("done", unreported))
    return True


def _reporter(stream: BinaryIO) -> Callable[[Event], None]:
    def report(event: Event) -> None:
        stream.write(msgspec.json.encode(event) + b"\n")
        stream.flush()

    return report


def _serve_pool(events_descriptor: int, driver: int) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the driver too, which stops its workers
    end_with_parent(driver)
    with os.fdopen(events_descriptor, "wb") as events:
        for line in sys.stdin.buffer:
            assignment = msgspec.json.decode(line, type=Assignment)
            for task in assignment.tasks:
                run_task(task, assignment.context, _reporter(events))
    return 0


def _serve_launcher(assignment_file: Path) -> int:
    os.environ.update(WORKER_VARIABLES)  # a scheduler does not pass them on
    assignment = msgspec.json.decode(assignment_file.read_bytes(), type=Assignment)
    with assignment_file.with_suffix(".events").open("ab") as events:
        for task in assignment.tasks:
            # A later run removes the assignments of a driver that died, and has the stage to itself.
            if not assignment_file.exists() or not run_task(task, assignment.context, _reporter(events)):
                return 1
    return 0


if __name__ == "__main__":
    if sys.argv[1] == "pool":
        sys.exit(_serve_pool(int(sys.argv[2]), int(sys.argv[3])))
    sys.exit(_serve_launcher(Path(sys.argv[2])))
