"""Utterances that come with their audio inside a file: what WebDataset and Parquet have in common."""

import os
import re
from functools import cache
from typing import Any

import msgspec

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.columns import ABSENT, Columns, recognise
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row
from khumbu.corpora.custom.set_names import as_set_name, is_plain_set_name, role_word
from khumbu.corpora.custom.unused_columns import UnusedColumns
from khumbu.corpora.fields import SPEED_COPIES, field_name, is_a_speed_copy, plain_values
from khumbu.corpora.members import Member
from khumbu.manifests import Alignment

# Any times tell where a clip was taken from, so they are fields like others.
_TAKEN = ("text", "speaker", "id", "set", "language", "gender")


class _Word(msgspec.Struct):
    word: str
    start: float
    end: float
    confidence: float | None = None


def recording_in(container: str, number: int) -> str:
    """These sort as the file holds them, so it is read from its start to its end."""
    return re.sub(r"\s+", "_", os.path.splitext(container)[0].replace("/", "-")) + f"-{number:07d}"


class EmbeddedRows:
    """Of one file."""

    def __init__(self, reading: Reading, name: str) -> None:
        self._name, self._options, self.columns_of = name, reading.options, cache(self._columns_of)
        self._unused = UnusedColumns(reading)
        stem = re.sub(r"[-_.]\d+(-of-\d+)?(-[0-9a-f]{8,})?$", "", os.path.splitext(os.path.basename(name))[0])
        self._set = reading.sets.of_folders(name) or (as_set_name(stem) if is_plain_set_name(stem) else role_word(stem))

    def _columns_of(self, names: tuple[str, ...]) -> Columns:
        found = recognise([name for name in names if name != "words"], self._options)
        return {field: name for field, name in found.items() if field in _TAKEN}

    def __call__(self, number: int, record: dict[str, Any], member: Member, key: str = "") -> Row:
        """`key` is the id of a record that states none."""
        columns, source = self.columns_of(tuple(record)), f"{self._name}, entry {number + 1}"
        cells = {field: _as_cell(record[name]) for field, name in columns.items()}
        given = {field: cell for field, cell in cells.items() if cell not in ABSENT}
        self._unused.check(columns, {name: each for name, each in record.items() if isinstance(each, str)}, source)
        alignment = _alignment(record.get("words"))
        taken = {*columns.values(), "duration", *["words"] * bool(alignment)}
        fields = plain_values(
            {own: each for name, each in record.items() if name not in taken and (own := field_name(name))}
        )
        name, text = re.sub(r"\s+", "_", given.get("id", key)), cells.get("text")
        people = given.get("speaker"), given.get("language"), given.get("gender")
        segment = Segment(name, 0.0, None, text, *people, fields or None, alignment)
        segment.fault = f"{source} has no text" if text == "" else None
        set_name = as_set_name(given["set"].lower()) if "set" in given else self._set
        if is_a_speed_copy(name, fields):
            return Row(Segment(name, dropped=SPEED_COPIES), source, None, set_name)
        return Row(segment, source, self._name, set_name, recording_in(self._name, number), member=member)


def _as_cell(value: object) -> str:
    """pandas makes floats of a column of whole numbers with gaps."""
    return (
        "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    )


def _alignment(words: object) -> Alignment | None:
    try:
        found = msgspec.convert(words, list[_Word])
    except msgspec.ValidationError:
        return None
    items = [(each.word, each.start, round(each.end - each.start, 8), each.confidence) for each in found]
    return {"word": items} if items else None
