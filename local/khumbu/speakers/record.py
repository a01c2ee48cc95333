"""The number that each voice of each recording has been given, so that no later run renames it."""

from pathlib import Path

import msgspec

from khumbu.errors import UserError
from khumbu.storage import jsonl

FORMAT_VERSION = 1
UNNAMED = 0  # in place of a number


class Record(msgspec.Struct):
    format: int = FORMAT_VERSION
    last: int = 0  # no number is given twice, even when its voice has left the corpus
    numbers: dict[str, list[int]] = {}  # by the item's key


def read_record(path: Path) -> Record:
    record = next(jsonl.read(path, Record)) if path.exists() else Record()
    if record.format > FORMAT_VERSION:
        raise UserError(f"{path} was written by a newer khumbu. Update this one, or use another --work-dir.")
    return record
