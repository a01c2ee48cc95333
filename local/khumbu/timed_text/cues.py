"""What every form of timed text is read into."""

from typing import NamedTuple


class Cue(NamedTuple):
    """Some timed text, as a file states it."""

    start: float
    end: float | None
    text: str
    line: int = 0
    speaker: str | None = None
    channel: str = ""
    recording: str = ""
    words: tuple[tuple[str, float, float, float | None], ...] = ()  # as an alignment has them


class Faulty(Exception):
    """The line of a timed file, or the number of a segment, and what is wrong with it."""
