"""queue.pl and slurm.pl: an array job on a scheduler, with Kaldi's logs and exit codes."""

import contextlib
import os
import shlex
import shutil
import time
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from khumbu.engine.launchers import late_files
from khumbu.engine.launchers.command_line import Request, parse_request
from khumbu.engine.launchers.entry import launch, tell, uninterrupted
from khumbu.engine.launchers.job_script import QueueFiles, job_script
from khumbu.engine.launchers.logs import Ending, log_loss, logged_ending
from khumbu.engine.launchers.scheduler import Refused, Scheduler, Submission
from khumbu.engine.launchers.site_config import SiteConfig, option_name, parse_site_config, read_site_config
from khumbu.engine.launchers.watch import Array, Watch
from khumbu.errors import UserError
from khumbu.storage.atomic import write_atomically

_USAGE = """\
Usage: {0.launcher} [options] [JOB=1:N] log-file command...

Runs the command through bash on {0.title}, once for each index, with JOB replaced in it and in
the log's name. A job starts in this folder, and sources ./path.sh if there is one.

  --mem 4G, --gpu 1, --num-threads 2, --time 4:00:00
                     what each task needs; the config file may define others
  --max-jobs-run N   at most N at a time
  --config FILE      by default {0.config_file}, or without that file:{1}
Options with one dash go to the scheduler as they are."""
_NAMED_LOSSES = 20


def check_options(scheduler: Scheduler, options: Sequence[str]) -> None:
    """Raise what an array job with these options would raise before it reached the scheduler."""
    late_files.delay()
    try:
        request = parse_request([*options, "JOB=1:2", "JOB.log", "true"])
        if (request.index_name, request.log) != ("JOB", "JOB.log"):
            raise UserError(f"in {shlex.join(options)!r}, each word must be an option or its value.")
        command, _ = _scheduler_options(request, scheduler)
    except UserError as error:
        raise UserError(f"{scheduler.launcher}: {error}") from None
    if not shutil.which(command[0]):
        raise UserError(f"{scheduler.launcher}: {command[0]} is not on the PATH. Is this a submit host?")


def _scheduler_options(request: Request, scheduler: Scheduler) -> tuple[list[str], list[str]]:
    """The site's submit command, and the options that the request comes to."""
    given = {option_name(flag): values[0] for flag, *values in request.options if flag.startswith("--")}
    config = _site_config(given.pop("config", None), scheduler)
    given.pop("max_jobs_run", None)
    if request.at_once and request.index_name and scheduler.limit_is_in_config:
        if "max_jobs_run" in config.options:
            given["max_jobs_run"] = str(request.at_once)
        else:
            config.command += ["-tc", str(request.at_once)]
    # The launcher does the waiting that -sync asks of qsub.
    passed = [option for option in request.options if option[0][:2] != "--" and option[0] not in ("-sync", "-tc")]
    return config.command, [word for option in passed for word in option] + config.words_for(given)


def _site_config(named: str | None, scheduler: Scheduler) -> SiteConfig:
    if named or os.path.lexists(scheduler.config_file):
        return read_site_config(Path(named or scheduler.config_file))
    source = f"the built-in configuration, which {scheduler.config_file} would replace"
    return parse_site_config(scheduler.built_in_config.splitlines(), source)


class _GridJob:
    """One request, as one of the scheduler's arrays or, past the site's limit, as several."""

    def __init__(self, scheduler: Scheduler, request: Request) -> None:
        self._scheduler, self._request = scheduler, request
        self._command, self._options = _scheduler_options(request, scheduler)
        self._files = QueueFiles.beside(request.log, request.index_name)
        self._token = f"{os.getpid()}-{os.urandom(3).hex()}"  # hosts that share a folder share process ids too
        self._watch = Watch(scheduler, partial(tell, scheduler.launcher))
        self._unsubmitted = deque([(request.indexes, 0)])  # each with its offset
        self._unreported = set(request.indexes)
        self._codes: dict[int, int] = {}
        self._losses = 0
        self._room_for = 1 if request.at_once else len(request.indexes)  # arrays at a time

    def run(self) -> list[int]:
        self._prepare()
        try:
            pause = 0.1
            while self._unreported:
                self._submit_what_fits()
                time.sleep(pause)
                pause = min(1.1 * pause, 1.0)
                self._read_markers()
                for index, ending in self._watch.losses(self._unreported).items():
                    self._note_loss(index, ending)
        finally:
            with uninterrupted():
                self._clear_up()
        self._await_logs()
        return [code for code in self._codes.values() if code]

    def _log(self, index: int) -> Path:
        return Path(self._request.for_job(self._request.log, index))

    def _prepare(self) -> None:
        request, files = self._request, self._files
        logs = [self._log(index) for index in request.indexes]
        for folder in {files.sync, *(log.parent for log in logs)}:
            folder.mkdir(parents=True, exist_ok=True)
        for log in (*logs, files.output):
            log.unlink(missing_ok=True)
        stated = request.values_of("--num-threads") + [option[2] for option in request.options if option[0] == "-pe"]
        threads = int(stated[-1]) if stated and stated[-1].isdecimal() else 1
        write_atomically(files.script, job_script(request, self._scheduler, files, threads))

    def _live_arrays(self) -> list[Array]:
        return [array for array in self._watch.arrays if not self._unreported.isdisjoint(array.indexes)]

    def _submit_what_fits(self) -> None:
        while self._unsubmitted and (live := len(self._live_arrays())) < self._room_for:
            try:
                self._submit(*self._unsubmitted[0])
                self._unsubmitted.popleft()
            except Refused as refusal:
                if live:  # the site also limits a user's jobs, so the rest wait for one of ours to end
                    self._room_for = live
                elif not self._split_at_array_limit():
                    asked = shlex.join([*self._command, *self._options])
                    raise UserError(f"{self._scheduler.title} refused `{asked}`: {refusal}") from None

    def _split_at_array_limit(self) -> bool:
        """The limit is asked for only after a refusal. Each piece then counts its tasks from 1."""
        indexes, offset = self._unsubmitted[0]
        try:
            limit = self._scheduler.array_limit()
        except Refused:
            return False
        if not limit or indexes[-1] - offset <= limit:
            return False
        pieces = (indexes[start : start + limit] for start in range(0, len(indexes), limit))
        self._unsubmitted = deque((piece, piece[0] - 1) for piece in pieces)
        return True

    def _submit(self, indexes: range, offset: int) -> None:
        request, files = self._request, self._files
        tasks = range(indexes.start - offset, indexes.stop - offset) if request.index_name else None
        script = [str(files.script), self._token, str(offset)]
        submission = Submission(
            self._command, self._options, files.job_name, files.output, script, tasks, request.at_once
        )
        with uninterrupted():  # a job whose number was not read could not be cancelled
            answer = self._scheduler.submit(submission)
            if not (job := self._scheduler.job_in(answer)):
                raise UserError(f"{self._command[0]} named no job in its answer: {answer.strip()!r}")
            self._watch.arrays.append(Array(job, indexes, offset))
        with files.output.open("ab") as output:
            output.write(os.fsencode(f"# {shlex.join([*self._command, *self._options])}\n{answer}"))

    def _markers(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError):
            return [name for name in os.listdir(self._files.sync) if name.startswith(f"done.{self._token}.")]
        return []

    def _read_markers(self) -> None:
        for name in self._markers():
            index, code = map(int, name.split(".")[2:])
            if index in self._unreported:
                self._settle(index, Ending.of_code(code), worth_a_line=code > 128)

    def _note_loss(self, index: int, ending: Ending) -> None:
        if own := logged_ending(self._log(index)):  # only its marker is missing
            self._settle(index, own, worth_a_line=own.code > 128)
            return
        with contextlib.suppress(OSError):
            log_loss(self._log(index), ending)
        self._settle(index, ending, worth_a_line=True)

    def _settle(self, index: int, ending: Ending, worth_a_line: bool) -> None:
        self._unreported.remove(index)
        self._codes[index] = ending.code
        self._losses += worth_a_line
        if worth_a_line and self._losses <= _NAMED_LOSSES:
            task = f"task {index}" if self._request.index_name else "the job"
            tell(self._scheduler.launcher, f"{task} {ending.fate}; log is in {self._log(index)}")

    def _clear_up(self) -> None:
        if jobs := [array.job for array in self._live_arrays()]:
            self._scheduler.cancel(jobs)
            tell(self._scheduler.launcher, f"cancelled job {', '.join(jobs)}")
        for name in self._markers():
            (self._files.sync / name).unlink(missing_ok=True)

    def _await_logs(self) -> None:
        """The caller reads the jobs' files next, and a whole log is the sign that they have begun to show."""
        late = {self._log(index) for index, code in self._codes.items() if not code}

        def all_shown() -> bool:
            late.difference_update([log for log in late if logged_ending(log)])
            return not late

        late_files.wait_until(all_shown, lambda: {log.parent for log in late}, late_files.patience())


def main(scheduler: Scheduler, arguments: Sequence[str]) -> int:
    usage = _USAGE.format(scheduler, scheduler.built_in_config.rstrip())
    return launch(scheduler.launcher, usage, arguments, lambda request: _GridJob(scheduler, request).run())
