"""run.pl: an array job on this machine, with Kaldi's logs and exit codes."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

from khumbu.errors import UserError, explain_os_error
from khumbu.launchers.command_line import Request, parse_request

USAGE = """\
Usage: run.pl [options] [JOB=1:N] log-file command...

Runs the command through bash, once for each index, with JOB replaced in it and in the log's name.

  --max-jobs-run N, -tc N   at most N at a time; by default one a core, or one a GPU with --gpu
  --pick all|failed|incomplete
                            failed skips jobs whose logs show success; incomplete, all that ended
Options meant for a grid, such as --mem, are ignored."""


class _Job:
    def __init__(self, command: str, log: Path) -> None:
        self._log, self._started = log, time.time()
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_bytes(os.fsencode(f"# {command}\n# Started at {_date()}\n#\n"))
        with log.open("ab") as output:
            self.process = subprocess.Popen(["bash", "-c", command], stdout=output, stderr=output)

    def finish(self, code: int) -> None:
        self.process.returncode = code
        seconds = round(time.time() - self._started)
        outcome = f"code {code}" if code >= 0 else f"code {128 - code}; signal {-code}"
        with self._log.open("a") as log:
            log.write(f"# Accounting: time={seconds} threads=1\n")
            log.write(f"# Ended ({outcome}) at {_date()}, elapsed time {seconds} seconds\n")


def _date() -> str:
    return time.strftime("%a %b %e %H:%M:%S %Z %Y")


def _jobs_at_once(request: Request) -> int:
    if limits := request.values_of("--max-jobs-run", "-tc"):
        if not all(re.fullmatch(r"0*[1-9][0-9]*", limit) for limit in limits):
            raise UserError(f"--max-jobs-run takes a number above 0, not {' '.join(limits)}.")
        return min(map(int, limits))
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


def _logged_code(log: Path) -> int | None:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 1024))
            codes = re.findall(rb"# Ended \(code (\d+)", file.read())
    except OSError:
        return None
    return int(codes[-1]) if codes else None


def _run(request: Request, running: dict[int, _Job]) -> int:
    """The number of jobs that failed."""
    pick = [*request.values_of("--pick"), "all"][0]
    if pick not in ("all", "failed", "incomplete"):
        raise UserError(f"--pick takes all, failed or incomplete, not {pick}.")
    limit, failed = _jobs_at_once(request), 0
    waiting = deque(request.indexes)
    while waiting or running:
        if waiting and len(running) < limit:
            index = waiting.popleft()
            log = Path(request.for_job(request.log, index))
            code = None if pick == "all" else _logged_code(log)
            if code is None or (code and pick == "failed"):
                job = _Job(request.for_job(request.command, index), log)
                running[job.process.pid] = job
            else:
                failed += code != 0
        else:
            pid, status = os.wait()
            if pid in running:
                running.pop(pid).finish(os.waitstatus_to_exitcode(status))
                failed += status != 0
    return failed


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


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def main(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(USAGE, file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 1
    signal.signal(signal.SIGTERM, _interrupt)
    running: dict[int, _Job] = {}
    try:
        request = parse_request(arguments)
        failed = _run(request, running)
    except (UserError, OSError) as error:
        print(f"run.pl: {explain_os_error(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 2
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for pid in _descendants(list(running)) if running else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        for job in running.values():
            job.finish(job.process.wait() or -signal.SIGTERM)
    if failed and len(request.indexes) == 1:
        print(f"run.pl: job failed, log is in {request.for_job(request.log, request.indexes[0])}", file=sys.stderr)
    elif failed:
        logs = request.for_job(request.log, "*")
        print(f"run.pl: {failed} / {len(request.indexes)} failed, log is in {logs}", file=sys.stderr)
    return 1 if failed else 0
