"""How a process ends: with its parent, and without delay."""

import atexit
import gc
import os
import signal
import threading
import time
from collections.abc import Callable


def end_with_parent(parent: int) -> None:
    """Send this process SIGTERM once `parent` is gone, however it went."""
    _end_unless(lambda: os.getppid() == parent)


def end_with(other: int) -> None:
    """The same for a process that is not its parent."""

    def is_alive() -> bool:
        try:
            os.kill(other, 0)
        except OSError:
            return False
        return True

    _end_unless(is_alive)


def _end_unless(goes_on: Callable[[], bool]) -> None:
    def watch() -> None:
        while goes_on():
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def skip_last_collection() -> None:
    """At its exit Python would search every object for cycles, which takes up to a second once torch is loaded."""
    atexit.register(gc.freeze)


def describe_exit(code: int) -> str:
    """`code` as subprocess gives it."""
    if code >= 0:
        return f"exited with code {code}"
    hint = ", as when memory runs out" if code == -signal.SIGKILL else ""
    name = signal.Signals(-code).name if -code in set(signal.Signals) else "unnamed"
    return f"was killed by signal {-code} ({name}){hint}"
