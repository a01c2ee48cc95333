"""What a folder's files do not say of themselves. Light enough for planning."""

import msgspec

from khumbu.errors import UserError
from khumbu.hubert_data.folder import HubertDir

FORMAT_VERSION = 1
SEQUENCE = -1.0  # the rate of labels that are not frames


class LabelSet(msgspec.Struct):
    rate: float
    origin: str  # a digest of what gives the labels their meaning


class Description(msgspec.Struct, kw_only=True):
    format: int = FORMAT_VERSION
    sample_rate: int | None = None  # of all the audio, if that is known
    labels: dict[str, LabelSet] = {}


def read_description(folder: HubertDir) -> Description:
    """Empty for a folder from elsewhere."""
    try:
        description = msgspec.json.decode(folder.description.read_bytes(), type=Description)
    except (FileNotFoundError, NotADirectoryError):
        return Description()
    except msgspec.DecodeError as error:
        raise UserError(f"{folder.description} is damaged ({error}); the folder can be used without it.") from None
    if description.format > FORMAT_VERSION:
        raise UserError(f"{folder.description} was written by a newer khumbu.")
    return description
