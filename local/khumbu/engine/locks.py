"""One writer a stage. The kernel holds the locks, so a dead run's are gone with it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from khumbu.engine.info import StageInfo
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError

# A run that was just killed needs a moment to let go.
_PATIENCE_SECONDS = 1.0


@contextmanager
def stage_lock(
    state: WorkDir, stage: StageInfo, holder: StageInfo, patience: float = _PATIENCE_SECONDS
) -> Iterator[None]:
    """Hold `stage` for writing, or for reading if the holder is a later stage."""
    path = state.lock(stage.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as file:
        _acquire(file, stage, fcntl.LOCK_EX if stage == holder else fcntl.LOCK_SH, patience)
        since = time.strftime("%Y-%m-%d %H:%M:%S")
        file.truncate(0)
        with suppress(OSError):  # the lock holds without its note, so that a full disk can be cleaned
            holding = f"process {os.getpid()} on {os.uname().nodename}, running {holder} since {since}\n"
            os.write(file.fileno(), holding.encode())
        yield


def require_free(state: WorkDir, stage: StageInfo) -> None:
    if state.lock(stage.name).exists():
        with state.lock(stage.name).open("a+") as file:
            _acquire(file, stage, fcntl.LOCK_EX, _PATIENCE_SECONDS)


def is_being_written(state: WorkDir, stage: str) -> bool:
    try:
        with state.lock(stage).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _acquire(file: TextIO, stage: StageInfo, mode: int, patience: float) -> None:
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                file.seek(0)
                other = file.read().strip() or "another run"
                raise UserError(f"{stage} is in use by {other}. Wait for that run, or stop it.") from None
            time.sleep(0.05)
        except OSError as error:
            raise UserError(
                f"cannot lock {file.name}: {error.strerror}. Use a --work-dir on a file system that has flock."
            ) from error
