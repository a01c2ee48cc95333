"""SRT, WebVTT and ASS. The libraries for them lose a last line that is a number, or the text under a line of spaces."""

import itertools
import re
import unicodedata
from collections.abc import Iterator

from khumbu.timed_text.cues import Cue, Faulty
from khumbu.timed_text.markup import MARKUP, VOICE, ends_a_sentence, shown_lines
from khumbu.timed_text.repeats import once_each
from khumbu.timed_text.speakers import with_speakers
from khumbu.timed_text.spoken import Words
from khumbu.timed_text.times import seconds_or_none

_TIME = r"(-?\d{1,4}(?:: ?\d\d?){1,2}(?:[.,]\d{1,9})?)"
_TIMING = re.compile(rf"{_TIME} {{0,9}}-{{1,3}}> {{0,9}}{_TIME}(?:\s.*)?")
_FAULTY_TIMING = re.compile(r"^\d+:\d\d:\d\d[.,]\d+[^a-z]*$|\d:\d[\d:.,]{0,12} ?-->|--> ?\d+:\d")
_NO_CUE = re.compile(r"WEBVTT|(NOTE|STYLE|REGION|Region:|X-TIMESTAMP-MAP)(\s|=|$)")
_SIGNS = re.compile(r"(?i:\b(signs?|karaoke|credits?)(\b|_|\d)|^titles?$)|\b(OP|ED)(\b|_|\d)")
_OUTSIDE = "text outside any cue"
_ASS_FIELDS = "layer,start,end,style,name,marginl,marginr,marginv,effect,text"


def _span(line: int, *times: str) -> tuple[float, float]:
    start, end = (seconds_or_none(time.replace(" ", "")) for time in times)
    if start is None or end is None:
        raise Faulty(line, "the cue has no valid times")
    return max(0.0, start), end


def _srt_or_vtt(text: str, words: Words) -> Iterator[Cue]:
    """Programs break the formats' rules for blank lines, so a cue is all that lies between two lines of times."""
    lines = [*map(str.strip, raw := text.split("\n")), ""]
    timings = [(at, found) for at, line in enumerate(lines) if (found := _TIMING.fullmatch(line))]
    name = "0"
    for (first, timing), (end, _) in itertools.pairwise([(-1, None), *timings, (len(lines), None)]):
        # Of three signs that the last line names the next cue, it takes two: a cue may end in a number.
        if (last := next((at for at in range(end - 1, first, -1) if lines[at]), None)) is not None:
            is_next = name.isdecimal() and lines[last] == str(int(name[:9]) + 1)
            if is_next + (last == end - 1) + (not last or not lines[last - 1]) > 1:
                name, end = lines[last], last
        own: list[str] = []
        for _, group in itertools.groupby(range(first + 1, min(end, len(raw))), lambda at: not raw[at]):
            places = [at for at in group if lines[at]]
            if not (block := [lines[at] for at in places]):
                continue
            if (not timing or places[0] > first + 1) and _NO_CUE.match(block[0]):
                words.omit(
                    places[0] + 1, "notes and comments", " ".join(block)[4:] if block[0].startswith("NOTE") else ""
                )
                continue
            is_numbered = places[0] > first + 2 and block[0].isdecimal() and len(block) > 1
            for at in places:
                if is_numbered or _FAULTY_TIMING.search(MARKUP.sub("", lines[at][:99])):
                    raise Faulty(at + 1, "the cue has no valid times")
            if own and lines[0].startswith("WEBVTT") and raw[first + 1]:  # there, an empty line ends a cue
                words.omit(places[0] + 1, _OUTSIDE, " ".join(block))
            else:
                own += block
        if timing:
            yield Cue(*_span(first + 1, *timing.groups()), re.sub(r"<br ?/?>", "\n", "\n".join(own)), first + 1)
        elif own and not timings:
            raise Faulty(1, "the file has text, but no times. If it is plain text, name it .txt")
        else:
            words.omit(1, _OUTSIDE, " ".join(own))


def _ass(text: str, words: Words) -> Iterator[Cue]:
    """A cue's style is in its `channel` for now."""
    fields = _ASS_FIELDS.split(",")
    for number, line in enumerate(text.split("\n"), 1):
        kind, _, rest = line.strip().partition(":")
        if kind == "Format" and "text" in (names := rest.lower().replace(" ", "").split(",")):
            fields = names
        elif kind in ("Dialogue", "Comment"):
            event = dict(zip(fields, map(str.strip, rest.split(",", len(fields) - 1)), strict=False))
            if "text" not in event:
                raise Faulty(number, f"the event has {len(event)} fields, where {len(fields)} are needed")
            shown = re.sub(r"\\[Nn]", "\n", event["text"].replace("\\h", " "))
            said, style = re.sub(r"\{(?!\\)[^{}]*\}", "", shown), event.get("style", "")
            if kind == "Comment" or _SIGNS.search(style) or re.search(r"\\p[1-9]", said):
                words.omit(number, "notes and comments" if kind == "Comment" else "signs", MARKUP.sub("", said))
            else:
                span = _span(number, event.get("start", ""), event.get("end", ""))
                yield Cue(*span, said, number, event.get("name") or event.get("actor") or None, style)


def subtitle_cues(text: str, words: Words) -> list[Cue]:
    parse = _ass if re.search(r"^\[(Script Info|Events)\]", text, re.M) else _srt_or_vtt
    cues = sorted((cue for cue in parse(text, words) if shown_lines(cue.text)), key=lambda cue: cue.start)
    _refuse_translations(cues)
    words.are_shown = True
    return words.spoken([cue._replace(channel="") for cue in with_speakers(once_each(cues), words)])


def _script(line: str) -> str:
    name = unicodedata.name(next(filter(str.isalpha, reversed(line)), "a"), "")[:4]
    return "CJK " if name in ("HIRA", "KATA") else name


def _refuse_translations(cues: list[Cue]) -> None:
    """Throughout such a file, cues have lines in two scripts, or come in pairs of two styles or two whole sentences."""
    found = [cue for cue in cues if len(set(map(_script, shown_lines(cue.text)))) > 1]
    for one, other in itertools.pairwise(cues):
        if one[:2] == other[:2] and (first := shown_lines(one.text)) != (second := shown_lines(other.text)):
            are_sentences = ends_a_sentence(first[-1]) and ends_a_sentence(second[-1]) and not VOICE.search(one.text)
            if are_sentences or (one.channel, _script(first[0])) != (other.channel, _script(second[0])):
                found += [other, one]
    if len(found) > max(2, 0.8 * len(cues)):
        raise Faulty(found[0].line, "most cues have a second text, as a translation has. Keep only the spoken one")
