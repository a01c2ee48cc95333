"""NIST's STM, CTM and RTTM, and the JSON of recognisers and aligners."""

import json
import re
from collections.abc import Iterator
from typing import Any

from khumbu.storage.json_stream import require_shallow
from khumbu.timed_text.cues import Cue, Faulty, parse_seconds
from khumbu.timed_text.spoken import Words, are_single_words, as_utterances

SILENCE = re.compile(r"|[<!]?sil>?|sp|pau|<(p:|eps|/?s)>|ignore_time_segment_in_scoring", re.I)
_ALTERNATIVES, _VARIANT = re.compile(r"\{([^{}/]*)/([^{}]*)\}"), re.compile(r"(?<=\w)\(\d\)")
_REST_OF_A_WORD = re.compile(r"[!-\u0dff\u1e00-\u2027]")  # of the scripts that put spaces between words
_RTTM_TYPES = re.compile(r"SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P")
_LISTS = ("segments", "transcription", "chunks", "fragments", "words", "result")


def _seconds(line: int, value: Any) -> float:
    try:
        return parse_seconds(str(value), decimal_comma=True)
    except ValueError as error:
        raise Faulty(line, str(error)) from None


def _records(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if (fields := _VARIANT.sub("", line).split()) and not fields[0].startswith((";;", "#")):
            if len(fields) < 5:
                raise Faulty(number, f"the line has {len(fields)} fields, where 5 are needed")
            yield number, fields


def stm_cues(text: str, words: Words) -> list[Cue]:
    """Of alternatives, as in `{ a / an / @ }`, the first counts. A word in brackets is spoken."""
    cues = []
    for number, (recording, channel, speaker, start, end, *tokens) in _records(text):
        has_label = bool(tokens and re.fullmatch(r"<[oO]>|<[^<>]*,[^<>]*>|<NA>", tokens[0]))
        has_an_id = bool(tokens) and tokens[-1].startswith(f"({recording}")  # as TED-LIUM's end with
        said = " ".join(each for each in tokens[has_label : len(tokens) - has_an_id] if not SILENCE.fullmatch(each))
        words.omit(number, "alternatives to a word", " ".join(others for _, others in _ALTERNATIVES.findall(said)))
        said = re.sub(r"(?<!\S)(?:@|\(([^\s()%]+)\))(?!\S)", r"\1", _ALTERNATIVES.sub(r" \1 ", said))
        cues.append(Cue(_seconds(number, start), _seconds(number, end), said, number, speaker, channel, recording))
    return words.spoken(cues, has_tags=True)


def ctm_cues(text: str, words: Words) -> list[Cue]:
    cues, is_alternative = [], False
    for number, (recording, channel, start, duration, word, *_) in _records(text):
        if word.upper() in ("<ALT_BEGIN>", "<ALT>", "<ALT_END>"):
            is_alternative = word.upper() == "<ALT>"
        elif is_alternative:
            words.omit(number, "alternatives to a word", word)
        elif word != "@" and not SILENCE.fullmatch(word):
            end = round((first := _seconds(number, start)) + _seconds(number, duration), 6)
            cues.append(Cue(first, end, word, number, None, channel, recording))
    return as_utterances(words.spoken(cues, has_tags=True))


def rttm_cues(text: str) -> list[Cue]:
    """They have a speaker, and no text. Lines of RTTM's other types are not turns."""
    cues = []
    for number, (kind, recording, channel, start, duration, *rest) in _records(text):
        if kind.upper() == "SPEAKER":
            if len(rest) < 3 or rest[2] == "<NA>":
                raise Faulty(number, "the line names no speaker in its eighth field")
            if min(times := (_seconds(number, start), _seconds(number, duration))) < 0:
                raise Faulty(number, "its start or its duration is below 0")
            speaker = " ".join(rest[2:-2] if len(rest) > 5 else rest[2:3]).partition(" <NA>")[0]
            cues.append(Cue(times[0], round(sum(times), 6), "", number, speaker, channel, recording))
        elif not _RTTM_TYPES.fullmatch(kind):
            raise Faulty(number, f"the line starts with {kind[:20]!r}, where SPEAKER is expected")
    return cues


def json_cues(text: str, words: Words) -> list[Cue] | None:
    """None for JSON of another kind. A cue's `line` is the number of its segment."""
    require_shallow(text.encode(errors="replace"), "")
    try:
        found = json.loads(text)
    except ValueError as error:
        raise Faulty(0, f"it is not valid JSON: {error}") from None
    lists = map(found.get, _LISTS) if isinstance(found, dict) else [found]
    items: list[Any] = next(
        (each for each in lists if isinstance(each, list) and each and isinstance(each[0], dict)), [{}]
    )
    if not (key := next((key for key in ("text", "lines", "word") if key in items[0]), None)):
        return None
    cues: list[Cue] = []
    for number, item in enumerate(items, 1):
        try:
            start, end = _times(number, item)
            said, speaker = " ".join(item[key] if key == "lines" else [item[key]]), item.get("speaker")
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Faulty(number, "it has no start, end and text") from None
        cues.append(Cue(start, end, said, number, None if speaker is None else str(speaker)))
    cues = [cue._replace(text=cue.text.strip()) for cue in (_in_whole_words(cues) if "offsets" in items[0] else cues)]
    words.are_shown = "end" not in items[0] and "duration" in items[0]  # as YouTube's captions are saved
    cues = words.spoken(cues)
    return as_utterances(cues) if key == "word" or are_single_words(cues) else cues


def _in_whole_words(cues: list[Cue]) -> list[Cue]:
    """Under --max-len, whisper.cpp ends a segment at any token. Only a word's first token starts with a space."""
    if not any(cue.text.startswith(" ") for cue in cues):
        return cues
    joined = cues[:1]
    for cue in cues[1:]:
        if _REST_OF_A_WORD.match(cue.text) and (last := joined[-1]).text.strip():
            joined[-1] = last._replace(end=cue.end, text=last.text + cue.text)
        else:
            joined.append(cue)
    return joined


def _times(number: int, item: dict[str, Any]) -> tuple[float, float | None]:
    if "offsets" in item:  # whisper.cpp's
        return _seconds(number, item["offsets"]["from"] / 1000), _seconds(number, item["offsets"]["to"] / 1000)
    if "timestamp" in item:  # transformers', whose last may have no end
        start, end = item["timestamp"]
        return _seconds(number, start), end and _seconds(number, end)
    start = _seconds(number, item["begin" if "begin" in item else "start"])
    return start, _seconds(number, item["end"]) if "end" in item else round(
        start + _seconds(number, item["duration"]), 8
    )
