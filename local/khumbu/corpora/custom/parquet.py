"""Parquet, as Hugging Face's datasets has it: with the audio inside, or as a table of paths."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow
import pyarrow.parquet
from pyarrow import types

from khumbu.corpora.custom.embedded import KEY, Embedded
from khumbu.corpora.custom.json_records import JsonTable, cells_of
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.records import Record, Records
from khumbu.corpora.custom.rows import id_from_path
from khumbu.corpora.files import is_audio
from khumbu.corpora.members import Member
from khumbu.errors import UserError, did_you_mean

_ROWS_TRIED, _SHORTEST_OWN_NAME = 100, 7


class _File:
    def __init__(self, reading: Reading, name: str) -> None:
        self.path = reading.folder / name
        try:
            self.parquet = pyarrow.parquet.ParquetFile(self.path)
        except (pyarrow.ArrowException, OSError) as error:
            raise UserError(f"{self.path} is cut short or damaged, or is not a Parquet file: {error}") from None
        self.schema = self.parquet.schema_arrow

    def audio_columns(self) -> list[str]:
        """Those that have samples in any of their first rows."""
        names, found = [field.name for field in self.schema if _may_hold_audio(field.type)], set[str]()
        for row in itertools.islice(self._rows(names, 1), _ROWS_TRIED) if names else ():
            found |= {name for name, each in row.items() if _has_samples(each)}
            if len(found) == len(names):
                break
        return [name for name in names if name in found]

    def records(self) -> Iterator[dict[str, Any]]:
        """Without samples and other arrays, which are not read."""
        small = [field.name for field in self.schema if not (_may_hold_audio(field.type) or _is_an_array(field.type))]
        small += [f"{f.name}.path" for f in self.schema if _may_hold_audio(f.type) and "path" in _keys(f.type)]
        labels = self._class_labels()
        for record in self._rows(small, 1000):
            for name, words in labels.items():
                record[name] = words[at] if type(at := record.get(name)) is int and 0 <= at < len(words) else None
            yield msgspec.to_builtins(record, enc_hook=str)

    def _rows(self, columns: list[str], count: int) -> Iterator[dict[str, Any]]:
        try:
            for batch in self.parquet.iter_batches(count, columns=columns, use_threads=False):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise UserError(f"{self.path} is damaged: {error}") from None

    def _class_labels(self) -> dict[str, list[str]]:
        with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
            features = json.loads(self.schema.metadata[b"huggingface"])["info"]["features"].items()
            return {n: list(f["names"]) for n, f in features if isinstance(f, dict) and f.get("_type") == "ClassLabel"}
        return {}


def _has_samples(value: Any) -> bool:
    return bool(value.get("bytes") or value.get("array") if isinstance(value, dict) else value)


def _keys(kind: Any) -> list[str]:
    return [field.name for field in kind] if types.is_struct(kind) else []


def _may_hold_audio(kind: Any) -> bool:
    return bool(types.is_binary(kind) or types.is_large_binary(kind) or {"bytes", "array"} & {*_keys(kind)})


def _is_an_array(kind: Any) -> bool:
    inner = getattr(kind, "value_type", None) if types.is_nested(kind) else None
    return inner is not None and (types.is_integer(inner) or types.is_floating(inner) or _is_an_array(inner))


class _OfPaths(JsonTable):
    form = "Parquet"

    def records(self) -> Iterator[Record]:
        for number, record in enumerate(_File(self.reading, self.name).records(), 1):
            yield Record(f"{self.name}, row {number}", dict(cells_of(record)))


class _WithAudio(Embedded):
    form = "Parquet with audio"

    def __init__(self, reading: Reading, name: str, column: str) -> None:
        super().__init__(reading, name, column)
        self.names = [each for each in _File(reading, name).schema.names if each != column]
        self.columns = self.recognise(self.names)

    def records(self) -> Iterator[Record]:
        file, columns = _File(self.reading, self.name), self.columns
        count, has_arrays = file.parquet.metadata.num_rows, "array" in _keys(file.schema.field(self._audio).type)
        ids, stems, has_text, size = set[object](), set[str](), False, file.path.stat().st_size // count
        for record in file.records():
            ids.add(str(record.get(columns.get("id", ""))))
            stems.add(self._stem(record))
            has_text |= bool(record.get(columns.get("text", "")))
        for number, record in enumerate(file.records()):
            if "id" in columns and 2 * len(ids) <= count:  # as where it numbers the sentences
                record["source_id"] = record.pop(columns["id"])
            if "text" in columns and not has_text:  # a split without labels
                del record[columns["text"]]
            cells = dict(cells_of(record)) | {KEY: self._stem(record) if len(stems) == count else ""}
            named = cells.get(self._audio, "")
            ending = os.path.splitext(named)[1].lower() if is_audio(named) and not has_arrays else ".wav"
            yield Record(f"{self.name}, row {number + 1}", cells, "", Member(number, size, ending, self._audio), record)

    def _stem(self, record: dict[str, Any]) -> str:
        """Unlike its row's number, it stays with a clip. A short one may recur in other files."""
        path = ((record.get(self._audio) or {}).get("path") or "").replace("\\", "/")
        stem = id_from_path(path if not os.path.isabs(path) else os.path.basename(path))
        return f"{id_from_path(os.path.splitext(self.name)[0])}-{stem}" if 0 < len(stem) < _SHORTEST_OWN_NAME else stem


def parquet_source(reading: Reading, name: str) -> Records:
    file, wanted = _File(reading, name), reading.options.path_column
    if not (columns := file.audio_columns()):
        return _OfPaths(reading, name)
    column = wanted or (columns[0] if len(columns) == 1 else "audio")
    if column not in columns:
        raise UserError(f"{file.path}: give --path-column a column with audio.{did_you_mean(column, columns)}")
    return _WithAudio(reading, name, column)
