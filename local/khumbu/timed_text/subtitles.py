"""SRT, WebVTT and ASS. The libraries for them lose a last line that is a number, or the text under a line of spaces."""

import itertools
import re
import unicodedata
from collections.abc import Iterator

from khumbu.timed_text.cues import Cue, Faulty, seconds_or_none
from khumbu.timed_text.markup import MARKUP, VOICE, ends_a_sentence, shown_lines
from khumbu.timed_text.speakers import with_speakers
from khumbu.timed_text.spoken import Words

_MOST_LINES, _LONGEST_GAP, _LONGEST_PAUSE, _SHORTEST_WORD = 3, 0.5, 5, 0.2


def once_each(cues: list[Cue]) -> list[Cue]:
    return _unrolled(cues) or [cue for run in _runs(cues) for cue in _joined(run)]


def _unrolled(cues: list[Cue]) -> list[Cue] | None:
    """In rolling captions, a cue starts with the lines that the one before it ended with. None for other captions."""
    plain, repeats = [shown_lines(cue.text) for cue in cues], [0] * len(cues)
    for at, (before, now) in enumerate(itertools.pairwise(plain), 1):
        if not re.search(r"<[\d:.]+>", cues[at].text.partition("\n")[0]):  # only a new line has its words' times
            counts = range(min(_MOST_LINES, max(1, len(now) - 1)), 0, -1)
            repeats[at] = next((count for count in counts if now[:count] == before[-count:]), 0)
    new = [lines[count:] for lines, count in zip(plain, repeats, strict=True)]
    if 2 * sum(map(bool, repeats)) < len(cues) or not any(itertools.compress(new, repeats)):
        return None
    rolled = zip(cues, repeats, new, strict=True)
    return [cue._replace(text="\n".join(lines)) if count else cue for cue, count, lines in rolled if lines]


def _marks_a_word(cue: Cue) -> bool:
    return sum(bool(part.strip()) for part in MARKUP.split(cue.text)) > 1


def _runs(cues: list[Cue]) -> list[list[Cue]]:
    """A sentence may be shown again for each of its words, with that word marked or with that word added."""
    texts = [(cue.speaker, VOICE.findall(cue.text), " ".join(shown_lines(cue.text))) for cue in cues]
    grows = [False, *(after[2].startswith(f"{before[2]} ") for before, after in itertools.pairwise(texts))]
    is_growing, runs, seen = 2 * sum(grows) >= len(cues) > 2, list[list[Cue]](), set[str]()
    for at, cue in enumerate(cues):
        is_again = bool(at) and (texts[at] == texts[at - 1] or (is_growing and grows[at]))
        if is_again and _marks_a_word(cue):  # when a mark comes back to its word, the sentence is said again
            is_new = cue.text not in seen or cue.text == cues[at - 1].text
            is_again = is_new and cue.start - (cues[at - 1].end or 0) < _LONGEST_PAUSE
        elif is_again:
            is_again = cue.start - (cues[at - 1].end or 0) < _LONGEST_GAP
        if not is_again:
            runs.append([])
            seen.clear()
        runs[-1].append(cue)
        seen.add(cue.text)
    return runs


def _joined(run: list[Cue]) -> list[Cue]:
    """Cues that are alike and long enough for all their words are a real repetition."""
    first, last, count = run[0], run[-1], len(" ".join(shown_lines(run[-1].text)).split())
    is_marked = len({cue.text for cue in run}) > 1 and any(map(_marks_a_word, run))
    is_brief = count > 1 and min((cue.end or 0) - cue.start for cue in run) < _SHORTEST_WORD * count
    if is_marked or is_brief or shown_lines(first.text) != shown_lines(last.text):
        return [first._replace(end=max(cue.end or 0 for cue in run), text=last.text)]
    return run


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
