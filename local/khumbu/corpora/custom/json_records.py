"""JSON lines, as NeMo and Hugging Face's audiofolder have them, or one JSON list of such records."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from khumbu.corpora.custom.columns import Columns, RowMaker, describe_columns, recognise, require_named
from khumbu.corpora.custom.locating import Locator
from khumbu.corpora.custom.rows import Row, faulty
from khumbu.settings.schema import Settings
from khumbu.storage.json_stream import array_items, require_shallow
from khumbu.storage.text_files import TextFiles

Record = dict[str, Any]


def json_records(folder: Path, name: str, texts: TextFiles) -> Iterator[tuple[str, Record | str]]:
    """Each record with its source, or in its place what is wrong with it."""
    path = folder / name
    with texts.open(path) as file:
        is_list = file.read(4096).lstrip("\ufeff \t\n").startswith("[") and path.suffix != ".gz"
    if is_list:
        found = ((f"{name}, entry {number}", text) for number, text in enumerate(array_items(path, None), 1))
    else:
        lines = enumerate(texts.lines(path), 1)
        found = ((f"{name}:{number}", line.strip().rstrip(",").encode()) for number, line in lines if line.strip())
    for source, text in found:
        require_shallow(text, f"{folder}/{source}")
        try:
            record = json.loads(text)  # unlike msgspec, it takes the NaN that pandas writes
        except ValueError as error:
            yield source, f"not a JSON object ({error})"
        else:
            yield source, record if isinstance(record, dict) else "not a JSON object"


def first_keys(folder: Path, name: str, texts: TextFiles) -> list[str]:
    """The keys of the first records, of which any one may lack some."""
    records = (record for _, record in itertools.islice(json_records(folder, name, texts), 50))
    return list(dict.fromkeys(key for record in records if isinstance(record, dict) for key in record))


class JsonTable:
    def __init__(self, folder: Path, name: str, settings: Settings, texts: TextFiles, locator: Locator) -> None:
        self.name, self._folder = name, folder
        self._settings, self._texts, self._locator = settings, texts, locator
        self._keys = first_keys(folder, name, texts)
        self._columns = recognise(self._keys, settings)

    @property
    def is_recognised(self) -> bool:
        return "path" in self._columns and (self._columns["path"] != self._columns.get("id") or "text" in self._columns)

    @property
    def names_its_text(self) -> bool:
        return "text" in self._columns

    def describe(self) -> str:
        return f"JSON records: {describe_columns(self._columns, self._keys)}"

    def rows(self) -> Iterator[Row]:
        require_named(self._columns, self._keys, self._settings, str(self._folder / self.name))
        make_row = RowMaker(self.name, self._settings, self._locator, states_lengths=True)
        columns_of: dict[tuple[str, ...], Columns] = {}
        for source, record in json_records(self._folder, self.name, self._texts):
            if isinstance(record, str):
                yield faulty("", source, record, make_row.set)
                continue
            if (keys := tuple(record)) not in columns_of:
                columns_of[keys] = self._columns | recognise(keys, self._settings)
            yield make_row({key: _as_cell(value) for key, value in record.items()}, columns_of[keys], source)


def _as_cell(value: object) -> str:
    if isinstance(value, dict):
        value = value.get("path")  # Hugging Face's audio feature
    if isinstance(value, list):
        return " ".join(_as_cell(item.get("text") if isinstance(item, dict) else item) for item in value)
    # An escape such as \ud800 gives half a character, which no manifest can hold.
    return "" if value is None or value != value else str(value).encode(errors="replace").decode()
