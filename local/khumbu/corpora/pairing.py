"""Corpora with a file for each utterance: pairing their audio with their lines of text."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from khumbu.corpora.corpus import Entry, Segment
from khumbu.corpora.files import is_audio, printable

Line = tuple[str, Segment]  # with the file and line number that state it


def paired(files: Iterable[str], lines: Iterable[Line], untranscribed: str | None = None) -> Iterator[Entry]:
    """In order of id. Audio without a line is rejected, or dropped for the reason `untranscribed`."""
    audio: dict[str, list[str]] = {}
    for name in filter(is_audio, files):
        audio.setdefault(printable(PurePosixPath(name).stem), []).append(name)
    texts: dict[str, list[Line]] = {}
    for line in lines:
        texts.setdefault(line[1].id, []).append(line)
    for name in sorted(audio.keys() | texts.keys()):
        entry = _entry(name, audio.get(name, []), texts.get(name, []))
        if untranscribed and name not in texts:
            entry.segments[0].fault, entry.segments[0].dropped = None, untranscribed
        yield entry


def _entry(name: str, audio: list[str], lines: list[Line]) -> Entry:
    """The first line and the first file (FLAC before any other) make the utterance; all else is reported."""
    audio = sorted(audio, key=lambda path: not path.endswith(".flac"))
    segments = [segment for _, segment in lines] or [Segment(name, fault=f"{printable(audio[0])} is in no transcript")]
    for source, segment in lines[1:]:
        segment.fault = f"duplicate id: {source} repeats {lines[0][0]}"
    if lines and not (segments[0].text or segments[0].fault):
        segments[0].fault = f"{lines[0][0]} has no text"
    if not audio:
        segments[0].fault = f"the audio file is missing for {lines[0][0]}"
    elif printable(audio[0]) != audio[0]:
        return Entry(name, None, [Segment(name, fault=f"the path {printable(audio[0])} is not UTF-8")])
    segments += [Segment(name, fault=f"duplicate id: {printable(other)} repeats {audio[0]}") for other in audio[1:]]
    return Entry(name, audio[0] if audio else None, segments)
