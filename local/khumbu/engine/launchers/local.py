"""run.pl: an array job on this machine, with Kaldi's logs and exit codes."""

import contextlib
import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from khumbu.engine.launchers.command_line import Request
from khumbu.engine.launchers.entry import launch, uninterrupted
from khumbu.engine.launchers.logs import date, logged_ending
from khumbu.errors import UserError

USAGE = """\
Usage: run.pl [options] [JOB=1:N] log-file command...

Runs the command through bash, once for each index, with JOB replaced in it and in the log's name.

  --max-jobs-run N, -tc N   at most N at a time; by default one a core, or one a GPU with --gpu
  --pick all|failed|incomplete
                            failed skips jobs whose logs show success; incomplete, all that ended
Options meant for a grid, such as --mem, are ignored."""


class _Job:
    def __init__(self, command: str, log: Path) -> None:
        self._started = time.time()
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_bytes(os.fsencode(f"# {command}\n# Started at {date()}\n#\n"))
        # It stays open, so that a job which outlives its run cannot write into the next run's log.
        self._log = log.open("a+b", buffering=0)
        self.process = subprocess.Popen(["bash", "-c", command], stdout=self._log, stderr=self._log)

    def finish(self, code: int) -> None:
        self.process.returncode = code
        seconds = round(time.time() - self._started)
        outcome = f"code {code}" if code >= 0 else f"code {128 - code}; signal {-code}"
        footer = f"# Accounting: time={seconds} threads=1\n"
        footer += f"# Ended ({outcome}) at {date()}, elapsed time {seconds} seconds\n"
        with self._log as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1))
            log.write((footer if log.read(1) == b"\n" else f"\n{footer}").encode())


def _jobs_at_once(request: Request) -> int:
    if request.at_once:
        return request.at_once
    if any(value != "0" for value in request.values_of("--gpu")):
        return max(1, _gpus())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A few jobs more than cores finish sooner all at once than with a short second round.
    return len(request.indexes) if len(request.indexes) < 1.4 * cores else cores


def _gpus() -> int:
    try:
        return len(subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=True).stdout.splitlines())
    except (OSError, subprocess.CalledProcessError):
        return 0


def _run(request: Request, running: dict[int, _Job]) -> list[int]:
    pick = [*request.values_of("--pick"), "all"][0]
    if pick not in ("all", "failed", "incomplete"):
        raise UserError(f"--pick takes all, failed or incomplete, not {pick}.")
    limit, codes = _jobs_at_once(request), []
    waiting = deque(request.indexes)
    while waiting or running:
        if waiting and len(running) < limit:
            index = waiting.popleft()
            log = Path(request.for_job(request.log, index))
            earlier = None if pick == "all" else logged_ending(log)
            if earlier is None or (earlier.code and pick == "failed"):
                job = _Job(request.for_job(request.command, index), log)
                running[job.process.pid] = job
            else:
                codes.append(earlier.code)
        else:
            pid, status = os.wait()
            if pid in running:
                codes.append(os.waitstatus_to_exitcode(status))
                running.pop(pid).finish(codes[-1])
    return [code for code in codes if code]


def _descendants(roots: list[int]) -> list[int]:
    """Jobs share our process group, so that a signal to it reaches them; pipelines must be found one by one."""
    children: dict[int, list[int]] = {}
    with contextlib.suppress(OSError):
        listing = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True, check=False).stdout
        for pid, parent in (map(int, line.split()) for line in listing.splitlines()):
            children.setdefault(parent, []).append(pid)
    found = list(roots)
    for pid in found:
        found += children.get(pid, [])
    return found


def _run_and_clear_up(request: Request) -> list[int]:
    running: dict[int, _Job] = {}
    try:
        return _run(request, running)
    finally:
        with uninterrupted():
            for pid in _descendants(list(running)) if running else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
            for job in running.values():
                job.finish(job.process.wait() or -signal.SIGTERM)


def main(arguments: Sequence[str]) -> int:
    return launch("run.pl", USAGE, arguments, _run_and_clear_up)
