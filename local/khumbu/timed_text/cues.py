"""A cue of timed text, and the ways in which its times are written."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_MOST_SECONDS = 10**7
_PLAIN = re.compile(r"[0-9]{1,7}(\.[0-9]{1,8})?")
_MILLISECONDS = re.compile(r"(ms|msecs?|millis|milliseconds?)\W*$", re.IGNORECASE)
_is_in_milliseconds = lru_cache(256)(_MILLISECONDS.search)


def parse_seconds(text: str, header: str = "", decimal_comma: bool = False) -> float:
    """Seconds, or h:mm:ss.f. A header or a value that ends in ms gives milliseconds."""
    if _PLAIN.fullmatch(text):
        return round(float(text) / 1000, 8) if _is_in_milliseconds(header) else float(text)
    value = re.sub(r"\s*(m?s|secs?|seconds?)$", "", unicodedata.normalize("NFKC", text).strip().lower())
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", value) and not decimal_comma:
        raise ValueError(f"the time {text!r} could have a decimal comma or thousands; write it with a point")
    if "," in value and "." in value:
        value = value.replace("," if value.rfind(",") < value.rfind(".") else ".", "")
    try:
        parts = [float(part) for part in value.replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    seconds = sum(part * 60**place for place, part in enumerate(reversed(parts[-3:])))
    if len(parts) == 1 and (_is_in_milliseconds(header) or _MILLISECONDS.search(text)):
        seconds /= 1000
    if len(parts) > 3 or not abs(seconds) < _MOST_SECONDS:
        raise ValueError(f"{text!r} is not a time in seconds or h:mm:ss")
    return round(seconds, 8)


def seconds_or_none(text: str) -> float | None:
    try:
        return parse_seconds(text, decimal_comma=True)
    except ValueError:
        return None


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
