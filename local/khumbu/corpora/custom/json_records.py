"""JSON lines, as NeMo and Hugging Face's audiofolder have them, or one JSON list of such records."""

import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from khumbu.corpora.custom.columns import Columns, describe_columns, recognise, require_named
from khumbu.corpora.custom.other_columns import SAMPLE_ROWS, settled
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.records import RowMaker
from khumbu.corpora.custom.rows import Row, faulty
from khumbu.storage.json_stream import array_items, require_shallow
from khumbu.storage.text_files import TextFiles

Record = dict[str, Any]


def json_records(
    folder: Path, name: str, texts: TextFiles, parse_float: Callable[[str], object] = float
) -> Iterator[tuple[str, Record | str]]:
    """Each record with its source, or in its place what is wrong with it."""
    path = folder / name
    with texts.open(path) as file:
        is_list = file.read(4096).lstrip("\ufeff \t\n").startswith("[") and path.suffix != ".gz"
    if is_list:
        found = ((f"{name}, entry {number}", text) for number, text in enumerate(array_items(path, None, texts), 1))
    else:
        lines = enumerate(texts.lines(path), 1)
        found = ((f"{name}:{number}", line.strip().rstrip(",").encode()) for number, line in lines if line.strip())
    for source, text in found:
        require_shallow(text, f"{folder}/{source}")
        try:
            record = json.loads(text, parse_float=parse_float)  # unlike msgspec, it takes the NaN that pandas writes
            if b"\\ud" in text.lower():  # such an escape may give half a character, which no manifest can hold
                json.dumps(record, ensure_ascii=False).encode()
        except ValueError as error:
            yield source, f"not a JSON object ({error})"
        else:
            yield source, record if isinstance(record, dict) else "not a JSON object"


def first_keys(folder: Path, name: str, texts: TextFiles) -> list[str]:
    """The keys of the first records, of which any one may lack some."""
    records = (record for _, record in itertools.islice(json_records(folder, name, texts), 50))
    return list(dict.fromkeys(key for record in records if isinstance(record, dict) for key in record))


class JsonTable:
    form = "JSON records"

    def __init__(self, reading: Reading, name: str) -> None:
        self.name, self._reading = name, reading
        self._head = [
            record for _, record in itertools.islice(self._records(), SAMPLE_ROWS) if isinstance(record, dict)
        ]
        self._keys = list(dict.fromkeys(key for record in self._head for key in record))
        self._columns = recognise(self._keys, reading.options)
        if not self.is_recognised:
            self._head = []

    @property
    def is_recognised(self) -> bool:
        return "path" in self._columns and (self._columns["path"] != self._columns.get("id") or "text" in self._columns)

    @property
    def names_its_text(self) -> bool:
        return bool(self._columns.keys() & {"text", "text_path"})

    def describe(self) -> str:
        return f"{self.form}: {describe_columns(self._columns, self._keys)}"

    def rows(self) -> Iterator[Row]:
        reading = self._reading
        require_named(self._columns, self._keys, reading.options, str(reading.folder / self.name))
        self._columns, self._head = settled(self._columns, self._head, reading, self.name), []
        make_row = RowMaker(self.name, reading, states_lengths=True)
        columns_of: dict[tuple[str, ...], Columns] = {}
        for source, record in self._records():
            if isinstance(record, str):
                yield faulty("", source, record, make_row.set)
                continue
            if (keys := tuple(record)) not in columns_of:
                own = self._columns | recognise(keys, reading.options)
                if set(keys) <= set(self._keys):
                    columns_of[keys] = {field: name for field, name in own.items() if field in self._columns}
                else:
                    columns_of[keys] = settled(own, [record], reading, self.name)
            yield make_row(record, columns_of[keys], source)

    def _records(self) -> Iterator[tuple[str, dict[str, str] | str]]:
        """Numbers stay as they were written, since one may be a text."""
        for source, record in json_records(self._reading.folder, self.name, self._reading.texts, parse_float=str):
            yield source, record if isinstance(record, str) else dict(cells_of(record))


def cells_of(record: Record) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        yield key, _as_cell(value)
        for inner, each in value.items() if isinstance(value, dict) else ():
            if inner not in ("path", "bytes", "array"):
                yield f"{key}.{inner}", _as_cell(each)


def _as_cell(value: object) -> str:
    if isinstance(value, dict):
        value = value.get("path")  # Hugging Face's audio feature
    if isinstance(value, list):
        return " ".join(_as_cell(item.get("text") if isinstance(item, dict) else item) for item in value)
    return "" if value is None or value != value else str(value)
