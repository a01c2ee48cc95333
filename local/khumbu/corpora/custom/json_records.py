"""JSON lines, as NeMo and Hugging Face's audiofolder have them, or one JSON list of such records."""

import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from khumbu.corpora.custom.other_columns import SAMPLE_ROWS
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.records import Record, Records
from khumbu.storage.json_stream import array_items, require_shallow
from khumbu.storage.text_files import TextFiles


def json_records(
    folder: Path, name: str, texts: TextFiles, parse_float: Callable[[str], object] = float
) -> Iterator[tuple[str, dict[str, Any] | str]]:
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


class JsonTable(Records):
    form, states_lengths = "JSON records", True

    def __init__(self, reading: Reading, name: str) -> None:
        super().__init__(reading, name)
        head = [record.cells for record in itertools.islice(self.records(), SAMPLE_ROWS)]
        self.names = list(dict.fromkeys(key for cells in head for key in cells))
        self.columns = self.recognise(self.names)
        ids = (cells.get(self.columns["id"], "") for cells in head)
        if "path" not in self.columns or (
            self.columns["path"] == self.columns.get("id")
            and not any(reading.locator.names_a_file(each, name) for each in ids)
        ):
            self.columns = {}

    def records(self) -> Iterator[Record]:
        """Numbers stay as they were written, since one may be a text."""
        for source, record in json_records(self.reading.folder, self.name, self.reading.texts, parse_float=str):
            yield Record(source, {}, record) if isinstance(record, str) else Record(source, dict(cells_of(record)))


def cells_of(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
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
    if isinstance(value, float) and value.is_integer():  # pandas makes floats of whole numbers with gaps
        value = int(value)
    return "" if value is None or value != value else str(value)
