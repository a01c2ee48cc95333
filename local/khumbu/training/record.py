"""A run's record of what it is trained with."""

from typing import Any

import msgspec

from khumbu.errors import UserError
from khumbu.training.folder import RunFolder

FORMAT_VERSION = 1


class Record(msgspec.Struct, kw_only=True):
    format: int = FORMAT_VERSION
    settings: dict[str, Any]
    model: dict[str, Any]  # all that it takes to build the model again


def read_record(folder: RunFolder) -> Record | None:
    try:
        record = msgspec.json.decode(folder.record.read_bytes(), type=Record)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError as error:
        raise UserError(f"{folder.record} is damaged: {error}.") from None
    if record.format > FORMAT_VERSION:
        raise UserError(f"{folder.record} was written by a newer khumbu.")
    return record
