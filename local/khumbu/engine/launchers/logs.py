"""The ends of job logs. Their form is Kaldi's, which its scripts and khumbu's driver both read."""

import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from khumbu.processes import describe_exit

_FOOTER = re.compile(r"(?m)^# (?:Ended \(code (\d+)|Finished at .* with status (\d+)$)")
_LOST = re.compile(r"(?m)^# Lost: the task (.*)")


class Ending(NamedTuple):
    code: int  # as a shell gives it
    fate: str  # follows "the task"

    @classmethod
    def of_code(cls, code: int) -> "Ending":
        return cls(code, describe_exit(128 - code if 128 < code <= 192 else code))


def date() -> str:
    return time.strftime("%a %b %e %H:%M:%S %Z %Y")


def last_lines(log: Path, count: int) -> list[str]:
    try:
        with log.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - 4096))
            return file.read().decode(errors="replace").splitlines()[-count:]
    except OSError:
        return []


def logged_ending(log: Path) -> Ending | None:
    tail = "\n".join(last_lines(log, 10))
    if not (footers := _FOOTER.findall(tail)):
        return None
    code, lost = int("".join(footers[-1])), _LOST.search(tail)
    return Ending(code, lost[1]) if lost and code else Ending.of_code(code)


def log_loss(log: Path, ending: Ending) -> None:
    """End the log of a task that could not end it itself."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a", encoding="utf-8", errors="backslashreplace") as file:
        file.write(f"# Lost: the task {ending.fate}\n# Finished at {date()} with status {ending.code}\n")
