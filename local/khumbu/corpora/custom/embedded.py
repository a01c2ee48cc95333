"""Tables that hold their audio: what WebDataset and Parquet have in common."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec
import soundfile
import xxhash

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.columns import Columns, recognise
from khumbu.corpora.custom.other_columns import Sample
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.records import Record, Records
from khumbu.corpora.custom.rows import Row, recording_in
from khumbu.corpora.fields import SPEED_COPIES, field_name, is_a_speed_copy, plain_values
from khumbu.corpora.members import Member, bytes_of
from khumbu.timed_text.cues import parse_seconds

KEY = "__key__"  # the cell with the id of a record that states none
_TIMES, _CLIPS_OPENED = {"start", "end", "duration"}, 20


class _Word(msgspec.Struct):
    word: str
    start: float
    end: float
    confidence: float | None = None


class Embedded(Records):
    def __init__(self, reading: Reading, name: str, audio: str) -> None:
        """`audio` is the column that names it."""
        super().__init__(reading, name)
        self._audio, self._has_spans = audio, True
        self._firsts: dict[int, tuple[str, Member]] = {}  # of the recordings that several rows hold

    def set_name(self) -> str | None:
        return self.reading.sets.of_table(self.name, is_a_shard=True)

    def recognise(self, names: Sequence[str]) -> Columns:
        found = recognise([name for name in names if name != "words"], replace(self.options, path_column="none"))
        passed_over = {"channel", "text_path", *(() if self._has_spans and "start" in found else _TIMES)}
        return {field: name for field, name in found.items() if field not in passed_over} | {"path": self._audio}

    def settle(self, head: list[Record]) -> Sample:
        """Times often tell where a clip was taken from. They are its own if they mostly lie inside it."""
        votes = 0
        for record in head[:_CLIPS_OPENED] if "start" in self.columns else ():
            with suppress(ValueError, KeyError, soundfile.SoundFileError):
                times = {f: parse_seconds(record.cells[n], n) for f, n in self.columns.items() if f in _TIMES}
                start, end = times["start"], times["end"] if "end" in times else times["start"] + times["duration"]
                seconds = soundfile.info(
                    io.BytesIO(bytes_of(self.path, record.member) if record.member else b"")
                ).duration
                votes += (end <= seconds + 0.5 and end - start < seconds - 0.1) - (end > seconds + 0.5)
        self._has_spans = votes > 0 or bool(self.options.start_column)
        sample = Sample([each.cells for each in head if not each.fault], self.reading, self.name)
        self.columns = sample.settled(self.recognise(self.names), has_clips=True)
        return sample

    def row(self, number: int, record: Record, columns: Columns, own_set: str | None) -> Row:
        row, taken = super().row(number, record, columns, own_set), {*columns.values(), "duration"}
        segment = row.segment
        if not row.path or not record.member:
            return row
        with suppress(msgspec.ValidationError):
            if words := msgspec.convert(record.values.get("words"), list[_Word]):
                taken.add("words")
                segment.alignment = {
                    "word": [(w.word, w.start, round(w.end - w.start, 8), w.confidence) for w in words]
                }
        fields = {own: each for name, each in record.values.items() if name not in taken and (own := field_name(name))}
        segment.id, segment.custom = segment.id or re.sub(r"\s+", "_", record.cells[KEY]), plain_values(fields) or None
        if is_a_speed_copy(segment.id, fields):
            return Row(Segment(segment.id, dropped=SPEED_COPIES), record.source, None, row.set)
        audio = recording_in(self.name, number), record.member
        if "start" in columns:
            audio = self._firsts.setdefault(xxhash.xxh3_128_intdigest(bytes_of(self.path, record.member)), audio)
        row.recording, row.member = audio
        return row
