"""Progress in hours of audio: a bar on a terminal, plain lines anywhere else."""

import os
import sys
import time
from typing import Any

from khumbu.counts import clock, hours

_LINE_EVERY_SECONDS = 30.0


class Progress:
    def __init__(self, title: str, total_seconds: float) -> None:
        self._title, self._total = title, total_seconds
        self._done, self._detail = 0.0, ""
        self._started = self._last_line = time.monotonic()
        self._bar: Any = None
        if total_seconds and sys.stderr.isatty():
            from tqdm import tqdm

            figure = f".{3 if total_seconds < 36_000 else 1}f"
            amounts = f"{{n:{figure}}}/{{total:{figure}}} h"
            self._bar = tqdm(
                desc=title,
                total=total_seconds / 3600,
                bar_format="{desc} {percentage:3.0f}%|{bar}| " + amounts + "{postfix}, {remaining} left",
                leave=False,
                ncols=(os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1,
                nrows=24,  # a terminal that states no size would get no bar
                smoothing=0,
                miniters=0,
                delay=0.3,
            )

    def advance(self, seconds: float) -> None:
        self._done = max(0.0, min(self._total, self._done + seconds))
        if self._bar is not None:
            self._bar.update(min(self._done / 3600, self._bar.total * (1 - 1e-9)) - self._bar.n)
        elif self._done and (now := time.monotonic()) - self._last_line >= _LINE_EVERY_SECONDS:
            self._last_line = now
            left = (now - self._started) * (self._total - self._done) / self._done
            self.say(f"{self._title}: {hours(self._done)} of {hours(self._total)}, {self._detail}, {clock(left)} left")

    def describe(self, detail: str) -> None:
        self._detail = detail
        if self._bar is not None:
            self._bar.set_postfix_str(detail, refresh=False)
        self.advance(0)

    def say(self, line: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        print(line, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
