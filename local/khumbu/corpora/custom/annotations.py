"""Praat's TextGrids, NIST's STM and CTM, and Whisper's JSON. Each raises ValueError for a faulty file."""

import bisect
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from praatio.utilities import errors, textgrid_io

from khumbu.corpora.corpus import Cue
from khumbu.storage.json_stream import require_shallow

_NOT_SPEECH = re.compile(
    r"<[^<>\s]*>|\[[^\[\]]*\]|\{[^{}\s]*\}|(?<!\S)(?:sil|spn|sp|ignore_time_segment_in_scoring)(?!\S)", re.I
)
_OTHER_TIERS = re.compile(r"phon|\bmau\b|syl|\bkan\b|tone|comment|note|transl|gloss|noise|event|\bpos\b", re.I)
_KIND_OF_TIER = re.compile(r"(?:^|[ _-]+)(?:words?|utterances?|sentences?|phrases?|text|trans\w*|ort\w*|speech)$", re.I)
_PAUSE_SECONDS, _LONGEST_SECONDS = 0.4, 20


def _spoken(text: str) -> str:
    return " ".join(_NOT_SPEECH.sub(" ", text).split())


def _seconds(value: Any) -> float:
    if not math.isfinite(seconds := float(value)):
        raise ValueError(f"{value} is not a time")
    return seconds


def _as_item(word: Cue) -> tuple[str, float, float, None]:
    return word.text, word.start, round((word.end or 0) - word.start, 6), None


def _as_utterances(words: list[Cue]) -> list[Cue]:
    cues: list[Cue] = []
    for word in sorted(words, key=lambda each: each.start):
        own = (_as_item(word),)
        if (
            cues
            and word.start - (cues[-1].end or 0) < _PAUSE_SECONDS
            and (word.end or 0) - cues[-1].start <= _LONGEST_SECONDS
        ):
            cues[-1] = cues[-1]._replace(end=word.end, text=f"{cues[-1].text} {word.text}", words=cues[-1].words + own)
        else:
            cues.append(word._replace(words=own))
    return cues


def textgrid_cues(text: str) -> list[Cue]:
    """A tier that is not named for what it holds is a speaker's. Of a speaker's tiers, the coarsest counts."""
    try:
        tiers = textgrid_io.parseTextgridStr(text)["tiers"]
    except (errors.PraatioException, LookupError, AttributeError, TypeError):
        raise ValueError("it is not a TextGrid in Praat's long or short text form") from None
    by_speaker, words = dict[str | None, list[Cue]](), dict[str | None, list[Cue]]()
    for tier in (tier for tier in tiers if tier["class"] == "IntervalTier" and not _OTHER_TIERS.search(tier["name"])):
        speaker = _KIND_OF_TIER.sub("", tier["name"]) or None
        own = [
            Cue(_seconds(a), _seconds(b), _spoken(said), 0, speaker) for a, b, said in tier["entries"] if _spoken(said)
        ]
        if "word" in tier["name"].lower():
            words[speaker] = own
        if own and len(own) < len(by_speaker.get(speaker, [*own, None])):
            by_speaker[speaker] = _as_utterances(own) if "word" in tier["name"].lower() else own
    cues = (_with_words(cue, words.get(speaker, [])) for speaker, own in by_speaker.items() for cue in own)
    return sorted(cues, key=lambda cue: cue.start)


def _with_words(cue: Cue, words: list[Cue]) -> Cue:
    first, end = (bisect.bisect_left(words, at or 0, key=lambda word: word.start) for at in (cue.start, cue.end))
    return cue._replace(words=tuple(map(_as_item, words[first:end])))


def _records(text: str, least: int) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if (fields := line.split()) and not line.lstrip().startswith((";;", "#")):
            if len(fields) < least:
                raise ValueError(f"line {number} has {len(fields)} fields, where {least} are needed")
            yield number, fields


def stm_cues(text: str) -> list[Cue]:
    return [
        Cue(_seconds(start), _seconds(end), said, number, speaker, channel, recording)
        for number, (recording, channel, speaker, start, end, *words) in _records(text, 5)
        if (said := _spoken(re.sub(r"\(\d\)", "", " ".join(words))))
    ]


def ctm_cues(text: str) -> list[Cue]:
    by_track: dict[tuple[str, str], list[Cue]] = {}
    for number, (recording, channel, start, duration, word, *_) in _records(text, 5):
        if said := _spoken(re.sub(r"\(\d\)$", "", word)):
            end = round(_seconds(start) + _seconds(duration), 6)
            by_track.setdefault((recording, channel), []).append(
                Cue(float(start), end, said, number, None, channel, recording)
            )
    return [cue for words in by_track.values() for cue in _as_utterances(words)]


def whisper_cues(text: str, name: str) -> list[Cue] | None:
    """As Whisper, WhisperX, whisper.cpp and transformers write it. None for JSON of another kind."""
    require_shallow(text.encode(), name)
    found = json.loads(text)
    found = found if isinstance(found, dict) else {"segments": found}
    items = found.get("segments") or found.get("transcription") or found.get("chunks")
    if not (isinstance(items, list) and any(isinstance(item, dict) and "text" in item for item in items)):
        return None
    cues = []
    for number, item in enumerate(items, 1):
        try:
            if "offsets" in item:
                item["timestamp"] = item["offsets"]["from"] / 1000, item["offsets"]["to"] / 1000
            start, end = item["timestamp"] if "timestamp" in item else (item["start"], item["end"])
            said, speaker = " ".join(re.sub(r"\[[^\[\]]*\]", " ", item["text"]).split()), item.get("speaker")
            said.encode()  # an escape may give half a character
            cues += [Cue(_seconds(start), end and _seconds(end), said, number, speaker and str(speaker))] * bool(said)
        except (LookupError, TypeError):
            raise ValueError(f"its segment {number} has no start, end and text") from None
    return cues
