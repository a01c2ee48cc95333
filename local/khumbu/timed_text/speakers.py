"""The names in front of cues. A sentence too may have a colon, so it takes brackets, capitals or the whole file."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from khumbu.timed_text.cues import Cue
from khumbu.timed_text.markup import VOICE, ends_a_sentence, shown_lines
from khumbu.timed_text.spoken import Words

_TURN = re.compile(r"(?:[-\u2013\u2014]|>>+)(?!\d)\s*|")
_INSIDE_A_LINE = re.compile(r" (?=>>)|(?<=[.!?]) (?=[A-Z]{2,20}: )")
_BRACKETED = re.compile(r"(?:\[([^\[\]]{1,40})\]:|[(\[](speaker[ _]?\d+)[)\]]:?)(?:\s+|$)", re.I)
_LABEL = re.compile(r"([^\W_][^:!?\[\]\uff1a]{0,79})(?::(?:\s+|$)|\uff1a)")
_NO_NAME = re.compile(
    r"note|warning|caution|first|second|third|remember|example|update|breaking|(step|part|rule) .*", re.I
)


class _Line(NamedTuple):
    is_a_turn: bool
    text: str
    label: re.Match[str] | None


def _lines_of(cue: Cue) -> Iterator[_Line]:
    may_be_labelled = True
    for line in (part for whole in shown_lines(cue.text) for part in _INSIDE_A_LINE.split(whole)):
        text = _TURN.sub("", line, 1)
        label = _LABEL.match(text) if may_be_labelled or text != line else None
        yield _Line(text != line, text, None if label and _NO_NAME.fullmatch(label[1]) else label)
        may_be_labelled = ends_a_sentence(line)


def _is_like_a_name(label: str) -> bool:
    words = label.partition("(")[0].split()
    return len(words) < 5 and not any(word[0].islower() for word in words)


def _names(cues: list[list[_Line]]) -> set[str]:
    counts = Counter(line.label[1] for lines in cues for line in lines if line.label)
    like_names, share = set(filter(_is_like_a_name, counts)), sum(bool(lines[0].label) for lines in cues) / len(cues)
    recurring = {label for label in like_names if counts[label] > 1}
    if share >= 0.8 and (len(counts) < counts.total() or 2 * len(like_names) >= len(counts)):  # as Zoom writes them
        return {label for label in counts if len(cues) > 1 or " " in label}
    if len(recurring) > 1 or (recurring and share >= 0.4):
        return like_names
    # Where all is in capitals, a name is a single word.
    is_all_capitals = 2 * sum(all(line.text.isupper() for line in lines) for lines in cues) > len(cues)
    capitals = (label for label in like_names if label.partition("(")[0].removeprefix("Mc").isupper())
    return {label for label in capitals if not (is_all_capitals and " " in label.partition(" (")[0])}


def with_speakers(cues: list[Cue], words: Words) -> Iterator[Cue]:
    cues = [cue for cue in cues if shown_lines(cue.text)]
    plain, speaker = [list(_lines_of(cue)) for cue in cues], None
    names = _names(plain) if cues else set()
    for cue, lines in zip(cues, plain, strict=True):
        named, said = [html.unescape(voice).strip() for voice in VOICE.findall(cue.text)], []
        for is_a_turn, text, label in lines:
            is_a_name = label and (label[1] in names or (is_a_turn and _is_like_a_name(label[1])))
            if found := _BRACKETED.match(text) or (label if is_a_name else None):
                name, _, manner = found[found.lastindex or 1].partition(" (")
                named, text = (
                    [*named, (name if name.isupper() else found[found.lastindex or 1]).strip()],
                    text[found.end() :],
                )
                words.omit(cue.line, "descriptions of sounds", manner if name.isupper() else "")
            said.append(text)
        has_several = len(set(named)) > 1 or any(line.is_a_turn for line in lines[1:])
        has_several |= bool(named) and said[0] == lines[0].text and not VOICE.search(cue.text)
        if has_several:
            words.omit(cue.line, "names in cues of several speakers", " ".join(named))
        speaker = cue.speaker or (named[-1] if named else None if any(line.is_a_turn for line in lines) else speaker)
        yield cue._replace(text="\n".join(said), speaker=None if has_several else speaker)
        if ends_a_sentence(said[-1]):  # who speaks after that sentence, the file does not say
            speaker = None
