"""The default executor: worker processes on this machine, each taking the next task when it is free."""

import contextlib
import os
import selectors
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path

import msgspec

from khumbu.engine.job import Context
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.executors import machine
from khumbu.executors.base import Event, log_tail
from khumbu.executors.worker import Assignment
from khumbu.processes import describe_exit


class _Worker:
    def __init__(self, number: int, log: Path, threads: int) -> None:
        self.log = log
        self.task: Task | None = None
        self._unread = b""
        self.events, write_end = os.pipe()
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "khumbu.executors.worker", "pool", str(write_end), str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[write_end],
                env=machine.worker_environment(threads) | {"KHUMBU_WORKER": str(number)},
            )
        os.close(write_end)

    def give(self, task: Task, context: Context) -> None:
        assert self.process.stdin
        self.task = task
        with contextlib.suppress(BrokenPipeError):  # a dead worker shows in `read`
            self.process.stdin.write(msgspec.json.encode(Assignment(context, [task])) + b"\n")
            self.process.stdin.flush()

    def read(self) -> list[Event]:
        data = os.read(self.events, 1 << 16)
        if not data:
            fate = describe_exit(self.process.wait())
            raise UserError(f"the worker on {self.task} {fate}. Its log is {self.log}{log_tail(self.log, 4)}")
        *lines, self._unread = (self._unread + data).split(b"\n")
        return [msgspec.json.decode(line, type=Event) for line in lines]

    def ask_to_end(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        if self.task:
            self.process.terminate()

    def end(self) -> None:
        # An idle worker is given time for its libraries to remove their temporary files.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        machine.stop(self.process)
        os.close(self.events)


class LocalPool:
    """Workers live as long as the stage, so each loads a model once."""

    def __init__(self, context: Context, logs: Path, size: int | None) -> None:
        self._context, self._logs, self._size = context, logs, size
        self._workers: list[_Worker] = []

    def run(self, step: Step, tasks: list[Task], on_advance: Callable[[float], None]) -> None:
        count = min(len(tasks), self._size or machine.default_workers(step, self._context.device))
        for number in range(len(self._workers) + 1, count + 1):
            self._workers.append(_Worker(number, self._logs / f"worker.{number}.log", self._size or machine.cores()))
        waiting = deque(tasks)
        with selectors.DefaultSelector() as selector:
            for worker in self._workers[:count]:
                worker.give(waiting.popleft(), self._context)
                selector.register(worker.events, selectors.EVENT_READ, worker)
            while selector.get_map():
                for key, _ in selector.select():
                    worker = key.data
                    for event in worker.read():
                        on_advance(event.seconds)
                        if event.kind == "failed":
                            worker.task = None
                            raise UserError(f"{event.text}\nThe log is {worker.log}")
                        if event.kind == "done" and waiting:
                            worker.give(waiting.popleft(), self._context)
                        elif event.kind == "done":
                            worker.task = None
                            selector.unregister(worker.events)

    def close(self) -> None:
        for worker in self._workers:
            worker.ask_to_end()
        while self._workers:
            self._workers.pop().end()
