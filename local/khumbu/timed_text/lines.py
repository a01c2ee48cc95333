"""Transcripts that have times in them: Audacity's labels, Whisper's output, subtitles, TIMIT's and HTK's counts."""

import itertools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from khumbu.timed_text.cues import Cue, parse_seconds

if TYPE_CHECKING:
    from khumbu.audio.intake import Header

_TIME = r"((?:\d{1,3}:){0,2}\d{1,6}(?:[.,]\d{1,9})?) ?s?"
_CLOCK = r"((?:\d{1,3}:){1,2}\d\d(?:[.,]\d{1,3})?)"
_ARROW = r"(?:-->|->|=>|→)"
_PLACING = r"(?: +(?:align|line|position|region|size|vertical):\S+)*"  # of a WebVTT cue
_CERTAIN_SPANS = [
    re.compile(rf"[\[(<]? *{_TIME} *{_ARROW} *{_TIME} *[\])>]?:?{_PLACING}(?:\s+|$|(?<=[\])>]))(.*)"),
    re.compile(rf"\[(?=[^\]]*[.:]) *{_TIME} *(?:[-\u2013~,]|to| ) *{_TIME} *\]:?\s*(.*)"),
    re.compile(rf"(?=[^\t]*\t?[^\t]*[.,:]\d){_TIME}\t{_TIME}(?:\t|$)(.*)"),
]
_LIKELY_SPAN = re.compile(rf"\(?(?=\S*[.,:]\d|\S+\W+\S*[.,:]\d){_TIME} *[-\u2013,;| ] *{_TIME}\)?(?:[ ,;|:]+|$)(.*)")
_FROM_ZERO = re.compile(r"\(?0+[.,:]\d")
_COUNTS = re.compile(r"(\d{1,15})[ \t]+(\d{1,15})(?:[ \t]+|$)(.*)")
_CERTAIN_START = re.compile(rf"[\[(] *{_CLOCK} *[\])]:?\s*(.*)")
_LIKELY_START = re.compile(rf"{_CLOCK}(?:\s+[-\u2013]?\s*|$)(.*)")
_STRAY_TIME = re.compile(
    rf"\d *{_ARROW} *\d+[:.]\d|<\|\d+\.\d+\|>|[\[<]{_CLOCK}[\]>]|\({_CLOCK}\):|"
    r"\b\d\d:\d\d:\d\d\b|\[\d+\.\d+\][^\[]*\[\d+\.\d+\]"
)
_SPEAKER_AND_TIME = re.compile(rf"([A-Z]\w*|\d+)( ([A-Z]\w*|\d+)){{0,2}}:?\s+\(?{_CLOCK}\)?:?")
_TWO_TIMES = re.compile(r"(?<![\w.:])\d+[.:]\d[\d.:eE+-]*[\"']?[ ,;|]{0,2}(\t+|[ ,;|])[\"']?\d+[.:]\d")
_MEASURED = re.compile(r"\d\.\d{2,} \d+\.\d{2,} \w")
# The heads of WebVTT and of Whisper's table, the frequencies of Audacity's labels, and the tags of lyrics.
_NO_SPEECH = re.compile(r"WEBVTT\b.*|start\s+end\s+text|\\\t.*|\[(ar|ti|al|by|re|ve|length):.*\]", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_OVERRUN_SECONDS = 0.5

HeaderOf = Callable[[], "Header | None"]


class Unclear(Exception):
    def __init__(self, line: int, doubt: str, may_be_timed: bool = False) -> None:
        ways = "true if it does start with times, or false" if may_be_timed else "false"
        super().__init__(
            f"{line}: the line {doubt}. Write each line as `start --> end text`, "
            f"or give --transcript-times {ways} if all of it is spoken."
        )


def has_times(text: str) -> bool:
    """Of a table's cell, which has no room for them."""
    if not _DIGIT.search(text):
        return False
    found = re.match(r"(\d+\.\d+) (\d+\.\d+) \S", text)
    is_span = found and float(found[1]) < float(found[2])
    return bool(is_span or _STRAY_TIME.search(text) or any(form.match(text) for form in _CERTAIN_SPANS))


def cues_of(text: str, header_of: HeaderOf, is_timed: bool | None) -> list[Cue] | None:
    """None for plain text. `is_timed` is the user's word on it."""
    if is_timed is False or not re.search(r"\d", text):
        return None
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    lines = [(n, line) for n, line in lines if not _NO_SPEECH.fullmatch(line)]
    cues = next(filter(None, (_timed(lines, form) for form in (*_CERTAIN_SPANS, _CERTAIN_START))), None)
    cues = cues or _counted(lines, header_of) or _likely(lines, header_of, bool(is_timed))
    for number, line in [(cue.line, cue.text) for cue in cues] if cues else lines:
        if _STRAY_TIME.search(line):
            raise Unclear(number, "has a time in the middle of its text")
        if cues and "\t" in line:
            raise Unclear(number, "has more than times and a text")
    for number, line in () if cues else lines[:-1]:
        if _SPEAKER_AND_TIME.fullmatch(line):
            raise Unclear(number, "may be a speaker and a time")
    pairs = [(number, found[1]) for number, line in lines if not cues and (found := _TWO_TIMES.search(line))]
    if 2 * len(pairs) > len(lines) and (len(pairs) > 1 or "\t" in pairs[0][1] or _MEASURED.search(text)):
        raise Unclear(pairs[0][0], "has what may be times, in a form that khumbu does not read")
    return cues


def _seconds(text: str) -> float:
    return parse_seconds(text, decimal_comma=True)


def _timed(lines: list[tuple[int, str]], form: re.Pattern[str]) -> list[Cue]:
    """A line without times goes on with the one before it, unless it is the number of the next."""
    found = [form.fullmatch(line) for _, line in lines]
    cues: list[Cue] = []
    for (number, line), own, following in zip(lines, found, [*found[1:], None], strict=False) if any(found) else ():
        if own:
            *times, text = own.groups()
            cues.append(Cue(_seconds(times[0]), _seconds(times[1]) if times[1:] else None, text, number))
        elif following and line.isdecimal() and (not cues or cues[-1].text):
            continue
        elif cues:
            cues[-1] = cues[-1]._replace(text=f"{cues[-1].text} {line}".strip())
        else:
            raise Unclear(number, "has no times, though later lines do")
    ends = [*(cue.start for cue in cues[1:]), None]
    return [cue if cue.end is not None else cue._replace(end=end) for cue, end in zip(cues, ends, strict=False)]


def _rise(cues: list[Cue]) -> bool:
    in_order = all(first.start <= second.start for first, second in itertools.pairwise(cues))
    return in_order and all(cue.end is None or cue.start < cue.end for cue in cues)


def _counted(lines: list[tuple[int, str]], header_of: HeaderOf) -> list[Cue] | None:
    """Whole numbers are times if, in some unit, they end about where the audio does."""
    found = [_COUNTS.fullmatch(line) for _, line in lines]
    cues = [Cue(int(own[1]), int(own[2]), own[3], number) for (number, _), own in zip(lines, found, strict=True) if own]
    if not cues or len(cues) < len(lines) or not _rise(cues):
        return None
    last, has_tabs, header = max(cue.end or 0 for cue in cues), "\t" in lines[0][1], header_of()
    is_list = has_tabs or (len(cues) > 1 and last >= 1000)
    units = [header.sampling_rate, 10**7, *([1000] if is_list else []), *([1] if has_tabs else [])] if header else []
    for unit in units if is_list or not cues[0].start else ():
        if header and (unit > 1) * header.seconds / 2 <= last / unit <= header.seconds + _OVERRUN_SECONDS:
            return [cue._replace(start=round(cue.start / unit, 8), end=round((cue.end or 0) / unit, 8)) for cue in cues]
    if is_list:
        raise Unclear(cues[0].line, "starts with two numbers, which fit the audio in no usual unit of time")
    return None


def _likely(lines: list[tuple[int, str]], header_of: HeaderOf, is_timed: bool) -> list[Cue] | None:
    """Bare times may also be the first words of a sentence."""
    for form in (_LIKELY_SPAN, _LIKELY_START):
        if lines and form.fullmatch(lines[0][1]) and _rise(cues := _timed(lines, form)):
            if is_timed or (
                form is _LIKELY_SPAN and (len(cues) > 1 or (_FROM_ZERO.match(lines[0][1]) and not cues[0].start))
            ):
                return cues
            if (header := header_of()) and (cues[-1].end or cues[-1].start) > header.seconds + _OVERRUN_SECONDS:
                continue
            if len(cues) > 1:
                return cues
            raise Unclear(cues[0].line, "starts with what may be times, or may be spoken", may_be_timed=True)
    return None
