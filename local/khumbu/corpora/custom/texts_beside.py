"""A recording's utterances, from the file that has its text."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from msgspec.structs import replace

from khumbu.corpora.corpus import Cue
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row
from khumbu.corpora.custom.timed_files import TimedFiles, cues_in, is_timed
from khumbu.corpora.custom.timed_text import Unclear, cues_of
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES
from khumbu.errors import UserError

_NOT_A_WORD = re.compile(r"(?=.*\d)(?=0|.*\D).{4,}")


class TextsBeside:
    def __init__(self, reading: Reading, for_aligning: bool = False) -> None:
        """For aligning, a plain text stays in its file, and may hold anything."""
        self._reading, self._for_aligning, self.with_times = reading, for_aligning, 0

    @cached_property
    def timed_files(self) -> TimedFiles:
        return TimedFiles(self._reading)

    def rows(self, row: Row, text_file: str | None) -> list[Row] | None:
        """In place of a row for the whole recording. Without a file, from timed text, if that has any for it."""
        if text_file is None:
            found = self.timed_files.of(row.path or "")
            return list(self._timed(row, *found)) if found else None
        if not (path := self._reading.folder / text_file).is_file():
            return [_with(row, fault=f"{row.source}: its text, {text_file}, is missing")]
        if is_timed(text_file):
            return list(self._timed(row, text_file, cues_in(path, self._reading) or []))
        text = self._reading.texts.text(path, MAX_TRANSCRIPT_BYTES).strip(" \n")
        text = _without_its_id(text, PurePosixPath(row.path or "").stem)
        try:
            cues = cues_of(text, lambda: self._reading.header(row.path or ""), self._reading.options.transcript_times)
        except Unclear as doubt:
            if not self._for_aligning:
                raise UserError(f"{path}:{doubt}") from None
            cues = None
        if cues is not None:
            return list(self._timed(row, text_file, cues))
        if not text.strip():
            return [_with(row, text="", fault=f"{text_file} is empty")]
        return [
            _with(row, text_path=text_file)
            if self._for_aligning
            else _with(row, text=" ".join(text.split()), text_path=None)
        ]

    def _timed(self, row: Row, name: str, cues: list[Cue]) -> Iterator[Row]:
        self.with_times += 1
        if not cues:
            yield _with(row, fault=f"{name} has no spoken text", text_path=None)
        has_sides = len({cue.channel for cue in cues}) > 1
        for cue in cues:
            text, speaker = " ".join(cue.text.split()), cue.speaker or row.segment.speaker
            own = _with(row, id="", start=cue.start, end=cue.end, text=text, speaker=speaker, text_path=None)
            own.segment.alignment = {"word": list(cue.words)} if cue.words else None
            own.segment.dropped = None if text else "times without a text"
            if has_sides and (header := self._reading.header(row.path or "")):
                try:
                    own.channel = self._reading.channels.number(cue.channel, header.channels, f"{name}:{cue.line}")
                except ValueError as error:
                    own.segment.fault = f"{name}:{cue.line}: {error}"
            yield own

    def filled(self, row: Row) -> list[Row]:
        """A table's row may name a file in place of a text."""
        return (row.segment.text_path and row.path and self.rows(row, row.segment.text_path)) or [row]


def _with(row: Row, **changes: object) -> Row:
    return replace(row, segment=replace(row.segment, **changes))


def _without_its_id(text: str, name: str) -> str:
    """Kaldi's lines have it in front, and sclite's at the end in brackets."""
    if name in text and _NOT_A_WORD.fullmatch(name):
        return re.sub(rf"\A{re.escape(name)}(\.\w+)?[ \t|]+(?=\S)|\s\({re.escape(name)}\)\Z", "", text)
    return text
