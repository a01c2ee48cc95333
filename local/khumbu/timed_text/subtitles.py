"""SRT, WebVTT and ASS. The libraries for them lose a last line that is a number, or the text under a line of spaces."""

import html
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from khumbu.timed_text.cues import Cue, Faulty
from khumbu.timed_text.spoken import Words, fits
from khumbu.timed_text.times import seconds_or_none

_TIME = r"(-?\d{1,4}(?:: ?\d\d?){1,2}(?:[.,]\d{1,9})?)"
_TIMING = re.compile(rf"{_TIME} {{0,9}}-{{1,3}}> {{0,9}}{_TIME}(?:\s.*)?")
_FAULTY_TIMING = re.compile(r"^[\d:.,\s-]*\d:\d\d:\d[^a-z]*$|\d:\d[\d:.,]{0,12} ?-->|--> ?\d+:\d")
_NO_CUE = re.compile(r"WEBVTT|(NOTE|STYLE|REGION|Region:|X-TIMESTAMP-MAP)(\s|=|$)")
_INLINE_TIME, _VOICE = re.compile(r"<[\d:.]+>"), re.compile(r"<v(?:\.[^\s<>]*)? ([^<>]+)>")
_MARKUP = re.compile(
    r"<rt>[^<]*|</?(?:v|lang)(?:[. ][^<>]*)?>|<[\d:.]+>|\{(?:\\|\w:)[^{}]*\}|"
    r"< ?/? ?(?:[biusc]|font|span|ruby|rt|em|strong)(?:\.[^\s<>]*| [^<>=]*=[^<>]*)? ?>",
    re.I,
)
_TURN = re.compile(r"(?:[-\u2013\u2014]|>>+)(?!\d)\s*")
_LABEL = re.compile(r"(?:\[([^\[\]]{1,40})\]|([^\W_](?:[^:!?,\[\]]|, (?=[A-Z])){0,39})):(?:\s+|$)")
_ENDED = re.compile(r"[.!?。\uff01\uff1f]\W{0,3}$")
_SIGNS = re.compile(r"\b(signs?|titles?|op|ed|karaoke|credits?)(\b|_|\d)", re.I)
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
            block = [lines[at] for at in places] if (places := [at for at in group if lines[at]]) else None
            if block and (not timing or places[0] > first + 1) and _NO_CUE.match(block[0]):
                words.omit(places[0] + 1, "notes and comments", " ".join(block)[4:] * block[0].startswith("NOTE"))
            elif block:
                is_numbered = places[0] > first + 2 and block[0].isdecimal() and len(block) > 1
                for at in (
                    at for at in places if is_numbered or _FAULTY_TIMING.search(_MARKUP.sub("", lines[at][:99]))
                ):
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
                words.omit(number, "notes and comments" if kind == "Comment" else "signs", _MARKUP.sub("", said))
            else:
                span = _span(number, event.get("start", ""), event.get("end", ""))
                yield Cue(*span, said, number, event.get("name") or event.get("actor") or None, style)


def subtitle_cues(text: str, words: Words) -> list[Cue]:
    parse = _ass if re.search(r"^\[(Script Info|Events)\]", text, re.M) else _srt_or_vtt
    cues = sorted((cue for cue in parse(text, words) if _lines(cue)), key=lambda cue: cue.start)
    _refuse_translations(cues)
    return words.spoken(list(_with_speakers(_unrolled(cues) or _once_each(cues), words)))


@lru_cache(1 << 13)
def _lines(cue: Cue) -> list[str]:
    plain = re.sub(r"&#?\w{1,9};", lambda found: html.unescape(found[0]), _MARKUP.sub("", cue.text))
    return [" ".join(line.split()) for line in re.sub("[\u200e\u200f]", "", plain).split("\n") if line.strip()]


def _refuse_translations(cues: list[Cue]) -> None:
    """Throughout a file in two languages, cues come in pairs of two styles, two scripts or two whole sentences."""

    def look(cue: Cue) -> tuple[str, ...]:
        letter = next(filter(str.isalpha, "".join(_lines(cue))), "a")
        return cue.channel, unicodedata.name(letter, "")[:4]

    stacked = [(a, b) for a, b in itertools.pairwise(cues) if a[:2] == b[:2] and _lines(a) != _lines(b)]
    pairs = [
        b
        for a, b in stacked
        if look(a) != look(b) or (not _VOICE.search(a.text) and _ENDED.search(a.text) and _ENDED.search(b.text))
    ]
    if len(pairs) > max(1, 0.4 * len(cues)):
        raise Faulty(
            pairs[0].line, "most cues have another on the same times, as a translation has. Keep the spoken ones"
        )


def _unrolled(cues: list[Cue]) -> list[Cue] | None:
    """In rolling captions, a cue starts with the lines that the one before it ended with. None for other captions."""
    plain, repeats = list(map(_lines, cues)), [0] * len(cues)
    for at, (before, now) in enumerate(itertools.pairwise(plain), 1):
        is_new = _INLINE_TIME.search(cues[at].text.partition("\n")[0])
        counts = (n for n in range(min(3, max(1, len(now) - 1)), 0, -1) if now[:n] == before[-n:] and not is_new)
        repeats[at] = next(counts, 0)
    if 2 * sum(map(bool, repeats)) < len(cues) or not any(
        0 < n < len(own) for n, own in zip(repeats, plain, strict=True)
    ):
        return None
    found = []
    for cue, count, own in zip(cues, repeats, plain, strict=True):
        found += [cue._replace(text="\n".join(own[count:])) if count else cue] * (count < len(own))
    return found


def _once_each(cues: list[Cue]) -> list[Cue]:
    """A sentence may be shown again for each of its words, with that word marked or with that word added."""
    runs: list[list[Cue]] = []
    texts = [" ".join(_lines(cue)) for cue in cues]
    grows = [False, *(after.startswith(f"{before} ") for before, after in itertools.pairwise(texts))]
    is_growing, seen = 2 * sum(grows) >= len(cues) > 2, set[str]()
    for at, cue in enumerate(cues):
        is_again = (
            runs
            and cue.start - (runs[-1][-1].end or 0) < 0.5
            and (texts[at] == texts[at - 1] or (is_growing and grows[at]))
        )
        # When a mark comes back to its word, the sentence is being said again.
        if not is_again or (cue.text in seen and cue.text != runs[-1][-1].text and _MARKUP.search(cue.text)):
            runs.append([])
            seen.clear()
        runs[-1].append(cue)
        seen.add(cue.text)
    found = []
    for run in runs:
        last = " ".join(_lines(run[-1]))
        is_one = (
            len({cue.text for cue in run}) > 1
            and " " in last
            and len({str(_VOICE.findall(cue.text)) for cue in run}) == 1
        )
        is_one = is_one or len(run) >= len(last.split()) > 2 or not all(fits(cue._replace(text=last)) for cue in run)
        found += [run[0]._replace(end=max(cue.end or 0 for cue in run), text=run[-1].text)] if is_one else run
    return found


def _with_speakers(cues: list[Cue], words: Words) -> Iterator[Cue]:
    """A sentence too may have a colon, so a name must be shown by brackets, capitals or the whole file."""
    plain = [
        [(_TURN.match(line), _TURN.sub("", line, 1) if _TURN.match(line) else line) for line in _lines(cue)]
        for cue in cues
    ]
    counts = Counter(found[2] for own in plain for _, line in own if (found := _LABEL.match(line)) and found[2])
    is_on_all = sum(bool(_LABEL.match(own[0][1])) for own in plain if own) >= 0.8 * len(cues)
    like_names = {label for label in counts if label.isupper() or all(not word[0].islower() for word in label.split())}
    recurring = {label for label in like_names if counts[label] > 1}
    names = recurring if len(recurring) > 1 else set()
    if is_on_all and (any(counts[label] > 1 for label in counts) or like_names == counts.keys()):
        names = {label for label in counts if len(cues) > 1 or " " in label}
    speaker = None
    for cue, own in zip(cues, plain, strict=True):
        named, said = [html.unescape(voice).strip() for voice in _VOICE.findall(cue.text)], []
        for turn, line in own:
            found = _LABEL.match(line)
            if found and (
                found[1]
                or found[2] in names
                or (found[2].isupper() and (turn or not "".join(each for _, each in own).isupper()))
            ):
                named, line = [*named, (found[1] or found[2]).strip()], line[found.end() :]
            said.append(line)
        has_several = len(set(named)) > 1 or any(turn for turn, _ in own[1:])
        words.omit(cue.line, "names in cues of several speakers", " ".join(named) * has_several)
        speaker = cue.speaker or (named[-1] if named else None if any(turn for turn, _ in own) else speaker)
        yield cue._replace(text="\n".join(said), channel="", speaker=None if has_several else speaker)
        if not said or _ENDED.search(said[-1]):  # who speaks after that sentence, the file does not say
            speaker = None
