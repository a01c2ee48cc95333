"""Finding the tasks that will never report their own end, while asking the scheduler little."""

import functools
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from khumbu.engine.launchers import late_files
from khumbu.engine.launchers.logs import Ending
from khumbu.engine.launchers.scheduler import Phase, Refused, Scheduler, TaskState
from khumbu.errors import UserError

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 5.0
_IMPOSSIBLE_SECONDS = 4.0  # a scheduler that has only just got a job may give a reason that it then drops
_KILLED, _FAILED = 137, 1
_VANISHED = TaskState(Phase.KILLED, "left the queue unfinished: it was deleted, killed, or over a limit")


class Array(NamedTuple):
    job: str
    indexes: range
    offset: int = 0  # an index less the scheduler's number for its task


class _Gone(NamedTuple):
    since: float
    state: TaskState | None


class Watch:
    def __init__(self, scheduler: Scheduler, warn: Callable[[str], None]) -> None:
        self._scheduler, self._warn = scheduler, warn
        self.arrays: list[Array] = []
        self._gone: dict[int, _Gone] = {}
        self._impossible_since: dict[int, float] = {}
        self._pause = _FIRST_PAUSE
        self._next_survey = time.monotonic() + self._pause
        self._delay, self._patience = late_files.delay(), late_files.patience()
        self._silent = False

    def losses(self, unreported: Collection[int]) -> dict[int, Ending]:
        """Call it often, each time just after looking for the tasks' own reports."""
        arrays = {index: array for array in self.arrays for index in array.indexes if index in unreported}
        lost = self._overdue(arrays)
        if arrays and time.monotonic() >= self._next_survey:
            lost |= self._survey({index: array for index, array in arrays.items() if index not in lost})
            self._pause = min(1.5 * self._pause, _LONGEST_PAUSE)
            self._next_survey = time.monotonic() + self._pause
        return lost

    def _survey(self, arrays: dict[int, Array]) -> dict[int, Ending]:
        try:
            states = self._scheduler.survey(sorted({array.job for array in arrays.values()})) if arrays else {}
        except Refused as refusal:  # jobs outlive a restart of the scheduler, so silence proves nothing
            if not self._silent:
                self._warn(f"{self._scheduler.title} does not answer, so a lost task would go unseen: {refusal}")
            self._silent = True
            return {}
        self._silent = False
        lost: dict[int, Ending] = {}
        stuck: dict[Array, list[int]] = {}
        for index, array in arrays.items():
            state = states.get((array.job, index - array.offset))
            if state is None or state.phase is not Phase.IMPOSSIBLE:
                self._impossible_since.pop(index, None)
            if state is None or state.phase in (Phase.SUCCEEDED, Phase.FAILED):
                self._gone.setdefault(index, _Gone(time.monotonic(), state))
            elif state.phase is Phase.LIVE:
                self._gone.pop(index, None)
            elif state.phase is Phase.IMPOSSIBLE:
                if time.monotonic() - self._impossible_since.setdefault(index, time.monotonic()) > _IMPOSSIBLE_SECONDS:
                    raise UserError(f"{self._scheduler.title} can never start job {array.job}: {state.fate}")
            elif state.phase is Phase.STUCK:
                stuck.setdefault(array, []).append(index - array.offset)
                lost[index] = Ending(_FAILED, state.fate)
            else:
                lost[index] = Ending(_KILLED, state.fate)
        for array, tasks in stuck.items():
            if len(tasks) == len(array.indexes):
                self._scheduler.cancel([array.job])
            else:
                self._scheduler.cancel_tasks(array.job, tasks)
        return lost

    def _overdue(self, arrays: dict[int, Array]) -> dict[int, Ending]:
        """A task that left the queue has a while for its files to show, and longer if it is known to have succeeded."""
        lost, now = {}, time.monotonic()
        post_mortem = functools.cache(self._scheduler.post_mortem)
        for index in arrays.keys() & self._gone.keys():
            array, (since, state) = arrays[index], self._gone[index]
            if now - since < self._delay:
                continue
            state = state or post_mortem(array.job).get(index - array.offset, _VANISHED)
            self._gone[index] = _Gone(since, state)
            if state.phase is not Phase.SUCCEEDED:
                lost[index] = Ending(_KILLED if state.phase is Phase.KILLED else _FAILED, state.fate)
            elif now - since > self._patience:
                lost[index] = Ending(_FAILED, "ended, but its files never showed here; do the nodes share this folder?")
        return lost
