"""Tasks as an array job, through a Kaldi-style `$cmd JOB=1:N log command`."""

import ctypes
import heapq
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import msgspec

from khumbu import paths
from khumbu.engine.job import Context
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.executors import machine
from khumbu.executors.base import Event, log_tail
from khumbu.executors.worker import Assignment
from khumbu.processes import describe_exit

_PR_SET_PDEATHSIG = 1


def launcher_command(cmd: str) -> list[str]:
    """The words of `cmd`, with the program found. No shell reads them."""
    try:
        program, *options = shlex.split(cmd)
    except ValueError as error:
        raise UserError(f"cannot read the launcher {cmd!r}: {error}.") from None
    found = shutil.which(program, path=os.pathsep.join([str(paths.LAUNCHERS), os.environ.get("PATH", "")]))
    if not found:
        raise UserError(f"the launcher {program} is not in local/bin or on the PATH. Correct --cmd or cmd.sh.")
    return [os.path.abspath(found), *options]


class _ArrayTask:
    """One job of the array, followed through the events file that it appends to."""

    def __init__(self, assignment: Path, log: Path, tasks: int) -> None:
        self._events, self.log, self.left = assignment.with_suffix(".events"), log, tasks
        self._offset = 0
        self.current = ""
        self.failure = ""

    def follow(self) -> float:
        """The seconds of audio done since the last call."""
        try:
            with self._events.open("rb") as file:
                file.seek(self._offset)
                lines = file.read().split(b"\n")[:-1]
        except FileNotFoundError:
            return 0.0
        self._offset += sum(len(line) + 1 for line in lines)
        events = [msgspec.json.decode(line, type=Event) for line in lines]
        for event in events:
            if event.kind == "started":
                self.current = event.text
            elif event.kind == "done":
                self.current, self.left = "", self.left - 1
            elif event.kind == "failed":
                self.failure = event.text
        return sum(event.seconds for event in events)

    def what_went_wrong(self) -> str:
        if self.failure:
            return f"{self.failure}\nThe log is {self.log}"
        tail = log_tail(self.log)
        killed = re.search(r"# Ended \(code \d+; signal (\d+)\)", tail)
        fate = describe_exit(-int(killed[1])) if killed else "ended with work left"
        return f"the job{f' on {self.current}' if self.current else ''} {fate}. Its log is {self.log}{tail}"


class LauncherExecutor:
    def __init__(
        self, context: Context, logs: Path, jobs: Path, size: int | None, cmd_of: Callable[[Step], str]
    ) -> None:
        self._context, self._logs, self._jobs, self._size, self._cmd_of = context, logs, jobs, size, cmd_of
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, step: Step, tasks: list[Task], on_advance: Callable[[float], None]) -> None:
        shares = _share_out(tasks, min(len(tasks), self._size or machine.default_workers(step, self._context.device)))
        folder = self._jobs / os.urandom(6).hex()
        folder.mkdir(parents=True)
        self._logs.mkdir(parents=True, exist_ok=True)
        stem = tasks[0].function.rpartition(":")[2]
        array = []
        for number, share in enumerate(shares, 1):
            assignment, log = folder / f"{number}.json", self._logs / f"{stem}.{number}.log"
            assignment.write_bytes(msgspec.json.encode(Assignment(self._context, share)))
            log.unlink(missing_ok=True)  # an old log must not explain a new failure
            array.append(_ArrayTask(assignment, log, len(share)))

        output = self._logs / "launcher.log"
        self._process = process = self._launch(self._cmd_of(step), folder, stem, len(shares), output)
        pause = 0.05
        while True:
            ended = process.poll() is not None
            on_advance(sum(job.follow() for job in array))
            if ended:
                break
            time.sleep(pause)
            pause = min(pause * 1.1, max(0.25, len(array) / 50))
        unfinished = [job for job in array if job.left and job.log.exists()]
        if unfinished:
            raise UserError(max(unfinished, key=lambda job: (job.failure, job.current)).what_went_wrong())
        if process.returncode or any(job.left for job in array):
            fate = describe_exit(process.returncode)
            raise UserError(f"the launcher {self._cmd_of(step)!r} {fate}, with its jobs not done.{log_tail(output)}")

    def _launch(self, cmd: str, folder: Path, stem: str, count: int, output: Path) -> "subprocess.Popen[bytes]":
        # Launchers hand their arguments to bash, so paths travel percent-encoded. They also replace
        # the index's name wherever it occurs, so it must occur nowhere else.
        command = [str((paths.LAUNCHERS / "run_job.sh").relative_to(paths.CHECKOUT))]
        command += [quote(os.fsencode(path)).replace("~", "%7E") for path in (sys.executable, folder)]
        index = "JOB"
        while index in " ".join([*command, str(self._logs)]):
            index += "X"
        log = self._logs / f"{stem}.{index}.log"
        with output.open("wb") as file:
            return subprocess.Popen(
                [*launcher_command(cmd), f"{index}=1:{count}", str(log), *command, index],
                cwd=paths.CHECKOUT,  # where launchers look for path.sh and conf/
                env=machine.worker_environment(self._size or machine.cores()),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                preexec_fn=_terminate_on_parent_death(),
            )

    def close(self) -> None:
        if self._process:
            machine.stop(self._process, patience=30)  # a grid launcher first cancels its jobs


def _terminate_on_parent_death() -> Callable[[], object] | None:
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


def _share_out(tasks: list[Task], count: int) -> list[list[Task]]:
    """Each task, longest first, goes to the job with the least audio so far."""
    shares: list[list[Task]] = [[] for _ in range(count)]
    loads = [(0.0, 0, number) for number in range(count)]
    for task in tasks:
        seconds, size, number = loads[0]
        shares[number].append(task)
        heapq.heapreplace(loads, (seconds + task.seconds, size + 1, number))
    return shares
