"""The driver's record of a step's tasks, and its progress. Every executor reports here, so all retry alike."""

import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from khumbu.counts import hours
from khumbu.engine.activity import Activity, Entry, write_activity
from khumbu.engine.job import NOTICE
from khumbu.engine.launchers.logs import last_lines
from khumbu.engine.lease import Lease
from khumbu.engine.stamps import Stamps
from khumbu.engine.task import FOLLOW, Step, Task
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError

_FIRST_LINE_SECONDS, _LONGEST_SILENCE_SECONDS, _MEASURED_SECONDS = 60.0, 600.0, 10.0


class Progress:
    """In hours of audio: a bar on a terminal, and elsewhere lines that come ever less often."""

    def __init__(self, title: str, total_seconds: float) -> None:
        self._title, self._total = title, total_seconds
        self._done, self._detail = 0.0, ""
        self._pause, self._last_line = _FIRST_LINE_SECONDS, time.monotonic()
        self._first: tuple[float, float] | None = None  # when the first audio was done, and how much
        self._bar: Any = None
        if total_seconds and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(
                desc=title,
                total=1,
                bar_format="{desc} {percentage:3.0f}%|{bar}|{postfix}",
                leave=False,
                ncols=(os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1,
                nrows=24,  # a terminal that states no size would get no bar
                smoothing=0,
                miniters=0,
                delay=0.3,
            )

    def advance(self, seconds: float) -> None:
        self._done = max(0.0, min(self._total, self._done + seconds))
        self._first = self._first or ((time.monotonic(), self._done) if self._done else None)
        if self._bar is not None:
            self._bar.set_postfix_str(self._state(), refresh=False)
            self._bar.update(min(self._done / self._total, 1 - 1e-9) - self._bar.n)
        elif self._done and self.is_due():
            self.say(f"{self._title}: {self._state()}")

    def _state(self) -> str:
        """The time left counts from the first audio, since starting a worker and loading its model happen once."""
        text = f"{hours(self._done)} of {hours(self._total)} of audio, {self._detail}"
        began, then = self._first or (0, 0)
        if not self._first or self._done <= then or (spent := time.monotonic() - began) < _MEASURED_SECONDS:
            return text
        return f"{text}, about {hours(spent * (self._total - self._done) / (self._done - then))} left"

    def is_due(self, head_start: float = 0) -> bool:
        """Whether it is time for another line. If so, the pause after it is twice as long."""
        if time.monotonic() - self._last_line < self._pause - head_start:
            return False
        self._last_line, self._pause = time.monotonic(), min(2 * self._pause, _LONGEST_SILENCE_SECONDS)
        return True

    def describe(self, detail: str) -> None:
        self._detail = detail
        self.advance(0)

    def say(self, line: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        print(line, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


_PUBLISH_EVERY_SECONDS = 0.5


class Ledger:
    def __init__(self, state: WorkDir, run: str, step: Step, stale: list[Task], record: Callable[[str], None]) -> None:
        """`record` keeps a line in the stage's log."""
        self.tasks = sorted(stale, key=lambda task: -task.seconds)
        self._state, self._run, self._stage, self._record = state, run, stale[0].stage, record
        self._total = len(step.tasks)
        self._unit = "shards" if stale[0].is_shard else "tasks"
        self._unfinished = {task.name: 0.0 for task in stale}  # with the seconds of audio done
        self._running: dict[str, Entry] = {}
        self._failed: dict[str, Entry] = {}
        self._losses: Counter[str] = Counter()
        labels = {task.label for task in stale}
        title = f"{self._stage} {labels.pop()}" if len(labels) == 1 else self._stage
        self._progress = Progress(title, sum(task.seconds for task in stale))
        self._published: Activity | None = None
        self._next_publication = 0.0
        self._unshown_epoch = ""
        self._may_have_notices = step.uses_model
        logs = (state.root / task.params[FOLLOW] for task in stale if FOLLOW in task.params)
        self._followed = {log: log.stat().st_size if log.exists() else 0 for log in logs}  # with the bytes shown

    @property
    def complete(self) -> bool:
        return not self._unfinished

    def is_done(self, task: Task) -> bool:
        return task.name not in self._unfinished

    def started(self, task: Task, log: Path | None) -> None:
        if not self.is_done(task):
            self._failed.pop(task.name, None)
            self._running[task.name] = Entry(str(task), f"log {log}" if log else "in the driver")

    def advanced(self, task: Task, seconds: float) -> None:
        if not self.is_done(task):
            seconds = min(seconds, task.seconds - self._unfinished[task.name])
            self._unfinished[task.name] += seconds
            self._progress.advance(seconds)

    def finished(self, task: Task) -> None:
        self.advanced(task, task.seconds)
        for table in (self._unfinished, self._running, self._failed):
            table.pop(task.name, None)
        stamp = Stamps(self._state).find(task.stage, task.name) if self._may_have_notices else None
        if stamp and (notice := stamp.facts.get(NOTICE)):
            self._may_have_notices = False  # one is enough, where a thousand nodes would each give theirs
            self.say(notice)

    def note_failure(self, task: Task, text: str) -> None:
        self._running.pop(task.name, None)
        self._failed[task.name] = Entry(str(task), text.split("\n")[0].removeprefix(f"{task}: "))

    def failed(self, task: Task, message: str, log: Path, says_all: bool = False) -> NoReturn:
        """The task itself raised, as it would again."""
        self.note_failure(task, f"{message} (log {log})")
        raise UserError(f"{message}\nThe log is {log}{'' if says_all else log_tail(log, but=message)}")

    def lost(self, tasks: Sequence[Task], lease: Lease, fate: str, log: Path, retries: int) -> list[Task]:
        """A worker ended with these tasks to do, in this order. Gives those to run again.

        Only the one in hand counts a try, so a time limit that ends every job still lets the work get done.
        """
        lease.revoke()
        stamps = Stamps(self._state)
        had_begun = any(self.is_done(task) or task.name in self._running for task in tasks)
        for task in tasks:
            if not self.is_done(task) and stamps.was_made_by(self._run, task):  # it had no time to say so
                self.finished(task)
        if not (left := [task for task in tasks if not self.is_done(task)]):
            return []
        first = left[0]
        self._losses.update(task.name for task in (left[:1] if had_begun else left))
        self.advanced(first, -self._unfinished[first.name])
        self.note_failure(first, f"its worker {fate} (log {log})")
        what = f"the worker on {first} {fate}"
        if (tries := max(self._losses[task.name] for task in left)) > retries:
            count = f" That was try {tries}; --retries allows more." if retries else ""
            raise UserError(f"{what}.{count} Its log is {log}{log_tail(log)}")
        others = f" with the {len(left) - 1:,} after it" if len(left) > 1 else ""
        self.say(f"{what}; retry {tries} of {retries}{others}. Its log is {log}")
        return left

    def say(self, line: str) -> None:
        self._progress.say(f"{self._stage}: {line}")
        self._record(f"{self._stage}: {line}")

    def publish(self, at_once: bool = False) -> None:
        """Executors call it at least every few seconds."""
        if not at_once and time.monotonic() < self._next_publication:
            return
        self._next_publication = time.monotonic() + _PUBLISH_EVERY_SECONDS
        self._show_followed()
        activity = Activity(
            unit=self._unit,
            total=self._total,
            done=self._total - len(self._unfinished),
            running=list(self._running.values()),
            failed=list(self._failed.values()),
        )
        self._progress.describe(f"{activity.done:,}/{activity.total:,} {self._unit}, {len(self._running):,} running")
        if activity != self._published:
            self._published = activity
            write_activity(self._state, self._stage, activity)

    def _show_followed(self) -> None:
        for log, shown in self._followed.items():
            with suppress(FileNotFoundError), log.open("rb") as file:
                file.seek(shown)
                for line in file.read().split(b"\n")[:-1]:
                    self._followed[log] += len(line) + 1
                    # Quick epochs would fill the screen, so most of those are shown only in the training's log.
                    text, is_epoch = line.decode(errors="replace"), line.startswith(b"epoch ")
                    if not is_epoch or self._progress.is_due(head_start=_FIRST_LINE_SECONDS / 2):
                        self._unshown_epoch = "" if is_epoch else self._unshown_epoch
                        self.say(text)
                    else:
                        self._unshown_epoch = text

    def close(self) -> None:
        self._show_followed()
        if self._unshown_epoch:
            self.say(self._unshown_epoch)
        if not self.complete:
            self.publish(at_once=True)
        self._progress.close()


def log_tail(log: Path, lines: int = 8, but: str = "") -> str:
    """The end of a log, set off for an error message, less what that message already says."""
    return "".join(f"\n  | {line}" for line in last_lines(log, lines) if line not in but.splitlines())
