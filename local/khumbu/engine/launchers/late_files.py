"""Shared file systems, on which what one machine wrote shows on another only after a while."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from khumbu.errors import UserError

_VARIABLE = "KHUMBU_FILE_DELAY"
_NFS_CACHE_SECONDS = 60  # acdirmax, as it comes


def delay() -> float:
    """Seconds to wait for a file that may never come, as when its job was perhaps killed."""
    text = os.environ.get(_VARIABLE, "").strip() or "4"
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]*)?", text):
        raise UserError(f"{_VARIABLE} takes a number of seconds, not {text!r}.")
    return float(text)


def patience() -> float:
    """Seconds to wait for a file that is known to have been written."""
    return _NFS_CACHE_SECONDS + 2 * delay()


def refresh(folder: Path) -> None:
    """Opening a folder makes NFS ask its server, and forget that names in it were missing."""
    with contextlib.suppress(OSError):
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))


def wait_until(condition: Callable[[], bool], folders: Callable[[], Iterable[Path]], seconds: float) -> bool:
    deadline, pause = time.monotonic() + seconds, 0.05
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(2 * pause, 2.0)
        for folder in folders():
            refresh(folder)
    return True


def wait_to_see(path: Path, seconds: float) -> bool:
    return wait_until(path.exists, lambda: reversed(path.parents), seconds)
