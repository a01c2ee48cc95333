"""The default executor: worker processes on this machine, each taking the next task when it is free."""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
from collections import deque

import msgspec

from khumbu.engine.executors import machine
from khumbu.engine.executors.base import Workplace
from khumbu.engine.executors.messages import Assignment, Event
from khumbu.engine.ledger import Ledger
from khumbu.engine.task import Step, Task
from khumbu.processes import describe_exit


class _Worker:
    def __init__(self, place: Workplace, number: int) -> None:
        self._context, self.number, self._threads = place.context, number, place.options.nj or machine.cores()
        self.log, self.lease = place.logs / f"worker.{number}.log", place.new_lease()
        self.task: Task | None = None
        self._unread = b""
        self.events, write_end = os.pipe()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "khumbu.engine.executors.worker",
                    "pipe",
                    str(write_end),
                    str(os.getpid()),
                ],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[write_end],
                env=machine.worker_environment(self._threads) | {"KHUMBU_WORKER": str(number)},
            )
        os.close(write_end)

    def give(self, task: Task) -> None:
        assert self.process.stdin
        self.task = task
        assignment = Assignment(
            context=self._context, lease=self.lease.name, tasks=[task], number=self.number, threads=self._threads
        )
        with contextlib.suppress(BrokenPipeError):  # a dead worker shows in `read`
            self.process.stdin.write(msgspec.json.encode(assignment) + b"\n")
            self.process.stdin.flush()

    def read(self) -> list[Event]:
        if not (data := os.read(self.events, 1 << 16)):
            return [Event("died", code=self.process.wait())]
        *lines, self._unread = (self._unread + data).split(b"\n")
        return [msgspec.json.decode(line, type=Event) for line in lines]

    def ask_to_end(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        if self.task:
            self.process.terminate()

    def end(self) -> None:
        # An idle worker is given time for its libraries to clear up.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        machine.stop(self.process)
        os.close(self.events)


class LocalPool:
    """Workers live as long as the stage, so each loads a model once."""

    is_remote = False

    def __init__(self, place: Workplace) -> None:
        self._place = place
        self._workers: dict[int, _Worker] = {}

    def run(self, step: Step, ledger: Ledger) -> None:
        waiting = deque(ledger.tasks)
        size = self._place.options.nj or machine.default_workers(step, self._place.context.device)
        free = deque(range(1, min(size, len(waiting)) + 1))
        for number in free:  # all start at once, before any is waited for
            self._worker(number)
        with selectors.DefaultSelector() as selector:
            while not ledger.complete:
                while free and waiting:
                    worker = self._worker(free.popleft())
                    worker.give(waiting.popleft())
                    selector.register(worker.events, selectors.EVENT_READ, worker)
                for key, _ in selector.select(timeout=0.5):
                    if (again := self._follow(key.data, ledger)) is not None:
                        selector.unregister(key.fd)
                        free.append(key.data.number)
                        waiting.extendleft(again)
                ledger.publish()

    def _worker(self, number: int) -> _Worker:
        if number in self._workers and self._workers[number].process.returncode is not None:
            self._workers[number].ask_to_end()
            self._workers.pop(number).end()
        if number not in self._workers:
            self._workers[number] = _Worker(self._place, number)
        return self._workers[number]

    def _follow(self, worker: _Worker, ledger: Ledger) -> list[Task] | None:
        """None while the worker is busy; then what must be run again."""
        task = worker.task
        assert task
        for event in worker.read():
            if event.kind == "started":
                ledger.started(task, worker.log)
            elif event.kind == "advanced":
                ledger.advanced(task, event.seconds)
            else:
                worker.task = None
                if event.kind == "failed":
                    ledger.failed(task, event.text, worker.log, event.says_all)
                if event.kind == "died":
                    fate = describe_exit(event.code) + (" (try a lower --nj)" if event.code == -signal.SIGKILL else "")
                    return ledger.lost([task], worker.lease, fate, worker.log, self._place.retries(default=0))
                ledger.finished(task)
                return []
        return None

    def close(self) -> None:
        for worker in self._workers.values():
            worker.ask_to_end()
        while self._workers:
            self._workers.popitem()[1].end()
