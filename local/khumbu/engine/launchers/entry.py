"""What the three launchers do alike: help, signals, messages and exit codes."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType

from khumbu.engine.launchers.command_line import Request, parse_request
from khumbu.errors import UserError, explain_os_error

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def launch(name: str, usage: str, arguments: Sequence[str], run: Callable[[Request], list[int]]) -> int:
    """`run` gives the codes of the jobs that failed, and stops its jobs if it is interrupted."""
    if not arguments or arguments[0] in ("-h", "--help"):
        print(usage, file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 1
    for number in _STOP_SIGNALS:
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)
    try:
        request = parse_request(arguments)
        failed = run(request)
    except (UserError, OSError) as error:
        tell(name, explain_os_error(error) if isinstance(error, OSError) else str(error))
        return 1
    except KeyboardInterrupt:
        return 2
    if failed and len(request.indexes) == 1:
        status = "" if name == "run.pl" else f" with status {failed[0]}"
        tell(name, f"job failed{status}, log is in {request.for_job(request.log, request.indexes[0])}")
    elif failed:
        tell(name, f"{len(failed)} / {len(request.indexes)} failed, log is in {request.for_job(request.log, '*')}")
    return 1 if failed else 0


def tell(name: str, message: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal or a full disk must not stop the watch on the jobs
        print(f"{name}: {message}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Signals wait until the block ends. Programs that start in it inherit that."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _interrupt(number: int, frame: FrameType | None) -> None:
    for other in _STOP_SIGNALS:  # so that clearing up is not itself cut short
        signal.signal(other, signal.SIG_IGN)
    raise KeyboardInterrupt
