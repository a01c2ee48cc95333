"""One call of a Kaldi-style launcher, `$cmd JOB=1:N log command`, followed through its jobs' logs."""

import contextlib
import ctypes
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path
from urllib.parse import quote

from khumbu import places
from khumbu.engine.executors import machine, strays
from khumbu.engine.executors.base import Workplace
from khumbu.engine.launchers import late_files
from khumbu.engine.launchers.job_script import QueueFiles
from khumbu.engine.launchers.logs import Ending, log_loss, logged_ending
from khumbu.engine.launchers.scheduler import Refused
from khumbu.engine.launchers.watch import Array, Watch
from khumbu.engine.ledger import log_tail
from khumbu.errors import UserError
from khumbu.processes import describe_exit

_PR_SET_PDEATHSIG = 1
_LOGS_A_SECOND = 500


class Launcher:
    """The words of a `cmd`, with its program found. No shell reads them."""

    def __init__(self, cmd: str) -> None:
        try:
            name, *self.options = shlex.split(cmd)
        except ValueError as error:
            raise UserError(f"cannot read the launcher {cmd!r}: {error}.") from None
        found = shutil.which(name, path=os.pathsep.join([str(places.LAUNCHERS), os.environ.get("PATH", "")]))
        if not found:
            raise UserError(f"the launcher {name} is not in local/bin or on the PATH. Correct --cmd or cmd.sh.")
        self.program = Path(os.path.abspath(found))
        self.is_ours = self.program.resolve().parent == places.LAUNCHERS
        self.is_local = self.program.name == "run.pl"

    @property
    def words(self) -> list[str]:
        return [*([sys.executable] if self.is_ours else []), str(self.program), *self.options]

    def check(self, work_dir: Path) -> None:
        """Find out before the first stage what would otherwise stop a later one."""
        if odd := re.search(r"[^\w./+=@-]", _job_script()):
            raise UserError(
                f"launchers would hand the {odd[0]!r} in {places.LAUNCHERS} to a shell. Install khumbu elsewhere."
            )
        if not self.is_ours:
            for folder in (work_dir, places.site()):
                if odd := re.search(r"[^\w./+=-]", str(folder)):
                    raise UserError(
                        f"{self.program} would hand the {odd[0]!r} in {folder} to a shell. "
                        "Use a plainer path, or the launchers in local/bin, which quote it."
                    )
        elif not self.is_local:
            from khumbu.engine.launchers.grid import check_options
            from khumbu.engine.launchers.grid_engine import GridEngine
            from khumbu.engine.launchers.slurm import Slurm

            with contextlib.chdir(places.site()):
                check_options(Slurm() if self.program.resolve().name == Slurm.launcher else GridEngine(), self.options)


class Launch:
    """Job N runs `python -m MODULE FOLDER N`, and finds its orders in that folder."""

    def __init__(self, place: Workplace, launcher: Launcher, stem: str, count: int) -> None:
        self._launcher, self._logs, self._stem, self._count = launcher, place.logs, stem, count
        self._output = place.logs / f"{stem}.launcher.log"
        self._files = QueueFiles.beside(str(place.logs / f"{stem}.log"), None)
        self.folder = place.state.jobs(place.stage) / os.urandom(6).hex()
        self._process: subprocess.Popen[bytes] | None = None
        self._watch: Watch | None = None
        self._next_look = 0.0
        self.folder.mkdir(parents=True)
        place.logs.mkdir(parents=True, exist_ok=True)

    def log(self, number: int | str) -> Path:
        return self._logs / f"{self._stem}.{number}.log"

    def start(self, module: str, threads: int, prologue: str = "") -> None:
        """`prologue` is shell for each job to run first."""
        for old in (self._files.script, self._files.output, *map(self.log, range(1, self._count + 1))):
            old.unlink(missing_ok=True)  # an old log must not explain a new failure
        # A scheduler may pass on nothing but PATH, and glibc reads its variables only as a program starts.
        variables = machine.WORKER_VARIABLES | {"KHUMBU_FILE_DELAY": f"{late_files.delay():g}"}
        exports = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
        (self.folder / "prologue.sh").write_text("\n".join([*exports, prologue, ""]), encoding="utf-8")
        # Launchers hand their arguments to bash, so paths travel percent-encoded.
        command = [_job_script(), module]
        command += [quote(os.fsencode(path)).replace("~", "%7E") for path in (sys.executable, self.folder)]
        index = "JOB"  # it is replaced wherever it occurs, so it must occur nowhere else
        while index in " ".join([*command, str(self._logs)]):
            index += "X"
        # Kaldi's launchers take any "/log/q" for the end of the path, as in exp/log/quantizer.
        log = str(self.log(index)).replace("/log/q", "/log/./q")
        patience = f"{late_files.patience():.0f}"
        with self._output.open("wb") as file:
            self._process = subprocess.Popen(
                [*self._launcher.words, f"{index}=1:{self._count}", log, *command, index, patience],
                cwd=places.site(),  # where launchers look for path.sh and conf/
                env=machine.worker_environment(threads),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                preexec_fn=_terminate_on_parent_death(),
            )

    def endings(self, numbers: Collection[int], say: Callable[[str], None]) -> dict[int, Ending]:
        """Of those among these jobs that have ended. It is cheap to call often."""
        assert self._process
        code = self._process.poll()
        if code is None and time.monotonic() < self._next_look:
            return {}
        self._next_look = time.monotonic() + min(2.0, max(0.2, len(numbers) / _LOGS_A_SECOND))
        late_files.refresh(self._logs)
        found = {number: ending for number in numbers if (ending := logged_ending(self.log(number)))}
        others = {number for number in numbers if number not in found}
        if not others:
            return found
        if code != 0 and (watch := self._own_watch(say)):
            for number, ending in watch.losses(others).items():
                log_loss(self.log(number), ending)
                found[number] = ending
        elif code is not None:
            fate = f"the launcher {self._launcher.program.name} {describe_exit(code)}"
            ran = any(self.log(number).exists() for number in range(1, self._count + 1))
            if code >= 0 and not ran:
                raise UserError(f"{fate}, with its jobs not done.{log_tail(self._output)}")
            found |= dict.fromkeys(others, Ending(code, f"was left behind when {fate}"))
        return found

    def _own_watch(self, say: Callable[[str], None]) -> Watch | None:
        """Kaldi's launchers take over a minute to miss a task and never see Eqw, so the driver looks for them."""
        if self._watch is None and not self._launcher.is_ours and self._files.output.exists():
            scheduler = strays.scheduler_of(self._files.script)
            if scheduler and (job := scheduler.job_in(self._files.output.read_text(errors="replace"))):
                self._watch = Watch(scheduler, say)
                self._watch.arrays.append(Array(job, range(1, self._count + 1)))
        return self._watch

    def why_waiting(self) -> str:
        if self._launcher.is_local:
            return ""
        late_files.wait_to_see(self._files.output, 30)  # the launcher may still be submitting
        if not (scheduler := strays.scheduler_of(self._files.script)):
            return ""
        try:
            jobs = strays.jobs_running(scheduler, [self._files.script])
            return f"{scheduler.title} says of job {jobs[0]}: {scheduler.why_waiting(jobs[0])}" if jobs else ""
        except Refused as refusal:
            return f"{scheduler.title} does not answer: {refusal}"

    def stop(self, grace: float = 0.0) -> None:
        """Leave no job behind. With `grace`, the launcher first has that long to end by itself."""
        if process := self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(grace)
            machine.stop(process, patience=30)  # a grid launcher first cancels its jobs
            if process.returncode < 0 or (process.returncode and not self._launcher.is_ours):
                strays.cancel_jobs_running([self._files.script])
            self._process = None


def _job_script() -> str:
    """From where jobs start."""
    return os.path.relpath(places.LAUNCHERS / "run_job.sh", places.site().resolve())


def _terminate_on_parent_death() -> Callable[[], object] | None:
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
