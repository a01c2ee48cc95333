"""Compressing and writing on a second core, while the first prepares what comes next."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

_has_a_core = ContextVar("has_a_core", default=False)
_SWITCH_SECONDS = 5e-5  # Python's own 5 ms would keep the thread waiting for ten times as long as it works


@contextmanager
def spare_core(is_spare: bool) -> Iterator[None]:
    token, interval = _has_a_core.set(is_spare), sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS if is_spare else interval)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        _has_a_core.reset(token)


class Background:
    """Runs calls in their order: on a thread if there is a spare core, and otherwise at once."""

    def __init__(self, backlog: int) -> None:
        self._backlog, self._waiting = backlog, deque[Future[object]]()
        self._thread = ThreadPoolExecutor(1) if _has_a_core.get() else None

    def run(self, call: Callable[[], object]) -> None:
        if not self._thread:
            call()
            return
        while len(self._waiting) >= self._backlog:
            self._waiting.popleft().result()
        self._waiting.append(self._thread.submit(call))

    def close(self) -> None:
        """Waits for all the calls, and raises the first one's error."""
        if self._thread:
            self._thread.shutdown()
        while self._waiting:
            self._waiting.popleft().result()
