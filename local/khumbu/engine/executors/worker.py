"""The worker process. Every executor runs its tasks through `run_task`, so their outputs are the same."""

import contextlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from khumbu.code.folders import OwnCodeError
from khumbu.engine.executors.messages import TASK_FAILED, Assignment, Event, decode_assignment
from khumbu.engine.job import Job
from khumbu.engine.launchers import late_files
from khumbu.engine.lease import Lease, remove
from khumbu.engine.stamps import Stamps
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError, explain_os_error
from khumbu.processes import end_with_parent, skip_last_collection

_LEASE_CHECK_SECONDS = 2.0
# A cluster that outlives a killed driver would otherwise hold its model for ever.
_LONGEST_IDLE_SECONDS = 600.0


class _Worker(contextlib.ExitStack):
    def __init__(self, send: Callable[[bytes], object]) -> None:
        super().__init__()
        self._send = send
        self._lease: Lease | None = None
        self._idle_since: float | None = None

    def serve(self, messages: Iterable[bytes]) -> int:
        try:
            for message in messages:
                self._idle_since = None
                assignment = decode_assignment(message)
                lease = self._lease = self._lease or self._settle_in(assignment)
                if not all(self.run_task(assignment, place, lease) for place in range(len(assignment.tasks))):
                    return TASK_FAILED
                self._idle_since = time.monotonic()
        except (UserError, OSError) as error:
            self._fail(0, explain_os_error(error) if isinstance(error, OSError) else str(error))
            return TASK_FAILED
        return 0

    def run_task(self, assignment: Assignment, place: int, lease: Lease) -> bool:
        task, context = assignment.tasks[place], assignment.context
        unreported, last_report = 0.0, time.monotonic()

        def advance(seconds: float) -> None:
            nonlocal unreported, last_report
            unreported += seconds
            if time.monotonic() - last_report > assignment.report_seconds:
                self._report(Event("advanced", place, unreported))
                unreported, last_report = 0.0, time.monotonic()

        # The scheduler may have restarted this job, or the driver not yet have seen the stamp of an earlier try.
        if not (assignment.remote and Stamps(lease.state).was_made_by(context.run, task)):
            _log(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {task}")
            self._report(Event("started", place))
            try:
                Job(task, context, advance, lease).run()
            except UserError as error:
                if isinstance(error, OwnCodeError):
                    _log("".join(traceback.format_exception(error.__context__ or error)).rstrip())
                self._fail(place, str(error), says_all=isinstance(error, OwnCodeError))
                return False
            except Exception as error:
                _log(traceback.format_exc().rstrip())
                self._fail(place, f"{task} failed with {type(error).__name__}: {error}")
                return False
        self._report(Event("done", place))
        return True

    def _settle_in(self, assignment: Assignment) -> Lease:
        os.environ.update(KHUMBU_WORKER=str(assignment.number), KHUMBU_THREADS=str(assignment.threads))
        lease = Lease(WorkDir(Path(assignment.context.work_dir)), assignment.tasks[0].stage, assignment.lease)
        if assignment.remote and not late_files.wait_to_see(lease.folder, assignment.remote.file_patience):
            raise _unseen(lease.folder)
        temporary_folder = self.enter_context(lease.temporary_folder())
        if assignment.remote:
            threading.Thread(target=self._end_when_unwanted, args=(lease, temporary_folder), daemon=True).start()
        return lease

    def _end_when_unwanted(self, lease: Lease, temporary_folder: Path) -> None:
        """Without its lease a worker can do no harm, but it would hold its place on the grid."""
        while os.path.isdir(lease.folder):
            if (since := self._idle_since) and time.monotonic() - since > _LONGEST_IDLE_SECONDS:
                break
            time.sleep(_LEASE_CHECK_SECONDS)
        remove(temporary_folder)
        os.kill(os.getpid(), signal.SIGTERM)

    def _fail(self, place: int, message: str, says_all: bool = False) -> None:
        _log(message)
        self._report(Event("failed", place, text=message.encode(errors="backslashreplace").decode(), says_all=says_all))

    def _report(self, event: Event) -> None:
        with contextlib.suppress(OSError):  # the stamps and the exit code still tell
            self._send(msgspec.json.encode(event) + b"\n")


def _log(text: str) -> None:
    with contextlib.suppress(OSError):  # a full disk is for the work itself to report
        os.write(sys.stdout.fileno(), f"{text}\n".encode(errors="backslashreplace"))


def _unseen(path: Path) -> UserError:
    return UserError(
        f"{os.uname().nodename} does not see {path}. Either the run has ended, "
        "or that machine does not share the work directory under the same path."
    )


def _serve_pipe(events_descriptor: int, parent: int) -> int:
    """For the pool and for Dask: one assignment a line, for as long as they come."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the driver too, which stops its workers
    end_with_parent(parent)
    with os.fdopen(events_descriptor, "wb", buffering=0) as events, _Worker(events.write) as worker:
        return worker.serve(sys.stdin.buffer)


def _serve_file(assignment: Path) -> int:
    """For a launcher's job."""

    def append(line: bytes) -> None:
        with assignment.with_suffix(".events").open("ab") as events:  # on NFS, closing is what sends it
            events.write(line)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent(os.getppid())
    if not late_files.wait_to_see(assignment, late_files.patience()):
        _log(str(_unseen(assignment)))
        return TASK_FAILED
    with _Worker(append) as worker:
        return worker.serve([assignment.read_bytes()])


if __name__ == "__main__":
    skip_last_collection()
    if sys.argv[1] == "pipe":
        sys.exit(_serve_pipe(int(sys.argv[2]), int(sys.argv[3])))
    sys.exit(_serve_file(Path(sys.argv[1], f"{sys.argv[2]}.json")))
