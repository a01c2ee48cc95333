"""SRT, WebVTT and ASS: what is spoken, without markup and sound cues."""

import html
import itertools
import re

import pysubs2

from khumbu.corpora.corpus import Cue

_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]+)>")
_NAMED = re.compile(r"^\s*(?:-|>>)?\s*(?:\[([^\[\]]{1,30})\]:|([^\W\d][\w .'#-]{0,29}):(?=\s|$))")
_MARKUP = re.compile(r"<rt>[^<]*</rt>|</?[A-Za-z][^<>]*>|<[\d:.]+>")
_NOT_SPOKEN = re.compile(
    r"\[[^\[\]]*\]|\([^()]*\)|\uff08[^\uff08\uff09]*\uff09|\*[^*\n]*\*|♪[^♪]*♪?|[♫♬]|^\s*(?:[-\u2013\u2014]|>>+)(?!\d)",
    re.M,
)
_BACKSLASH = "\ufdd0"  # no text has this character
_ENDED = re.compile(r"[.!?。\uff01\uff1f]\W*$")
_VTT_BLOCKS = re.compile(r"^(?:NOTE|STYLE|REGION)\b.*\n(?:.+\n?)*|(?<=\n\n)(?!.*-->).+\n(?=.*-->)", re.M)


def subtitle_cues(text: str, kind: str) -> list[Cue]:
    if kind == "vtt":  # pysubs2 would take notes and the names of cues for text
        text = _VTT_BLOCKS.sub("", text)
    if kind != "ass":  # nor do these have ASS's codes, such as \N, but for those in braces
        text = re.sub(r"\\(?=[nNh])", _BACKSLASH, text)
    try:
        events = pysubs2.SSAFile.from_string(text, kind, keep_unknown_html_tags=True)
    except (pysubs2.Pysubs2Error, LookupError, TypeError) as error:
        raise ValueError(str(error)) from None
    events.sort()
    shown = [event for event in events if not (event.is_comment or event.is_drawing)]
    if text.count("-->") > len(shown) and kind != "ass":
        raise ValueError(f"{text.count('-->') - len(shown)} of its lines with --> have no valid times")
    if not shown:
        return []
    lines = [
        [line.strip() for line in event.plaintext.replace(_BACKSLASH, "\\").splitlines() if line.strip()]
        for event in shown
    ]
    cues, speaker = list[Cue](), None
    for number, (event, own) in enumerate(zip(shown, _unrolled(lines), strict=True), 1):
        turns = [_turn(line) for line in own]
        named = list(dict.fromkeys(name for name, _ in turns if name))
        # A name holds to the end of its sentence. Who speaks after that, the file does not say.
        is_new = any(line.startswith(("-", ">>", "&gt;&gt;")) for line in own) or (
            cues and _ENDED.search(cues[-1].text)
        )
        speaker = event.name.strip() or (named[-1] if named else None if is_new else speaker)
        if spoken := " ".join(_NOT_SPOKEN.sub(" ", "\n".join(said for _, said in turns)).split()):
            cues.append(Cue(event.start / 1000, event.end / 1000, spoken, number, speaker if len(named) < 2 else None))
    return cues


def _turn(line: str) -> tuple[str | None, str]:
    """A name in front counts only in capitals or brackets, since a sentence too may have a colon."""
    voice, line = _VOICE.search(line), html.unescape(_MARKUP.sub("", line))
    if (named := _NAMED.match(line)) and (named[1] or named[2].isupper()):
        return (named[1] or named[2]).strip(), line[named.end() :]
    return voice and html.unescape(voice[1]).strip(), line


def _unrolled(cues: list[list[str]]) -> list[list[str]]:
    """In YouTube's rolling captions, each cue starts with the line that the one before it ended with."""
    plain = [[" ".join(_MARKUP.sub("", line).split()) for line in lines] for lines in cues]
    repeats = [False, *(bool(now) and now[:1] == before[-1:] for before, now in itertools.pairwise(plain))]
    is_rolling = 2 * sum(repeats) >= len(cues) and any(
        is_so and len(own) > 1 for is_so, own in zip(repeats, cues, strict=True)
    )
    return [lines[is_so:] for lines, is_so in zip(cues, repeats, strict=True)] if is_rolling else cues
