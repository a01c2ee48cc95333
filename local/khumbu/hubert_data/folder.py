"""The files of data/hubert/, and the description of its labels."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from khumbu.errors import UserError


@dataclass(frozen=True)
class HubertDir:
    """fairseq's layout. A split is train, valid, or a shard of train."""

    root: Path

    @staticmethod
    def shard(number: int, count: int) -> str:
        return f"train_{number}_{count}"

    @property
    def description(self) -> Path:
        return self.root / "export.json"

    def audio(self, key: str) -> Path:
        return self.root / "audio" / key

    def table(self, split: str) -> Path:
        return self.root / f"{split}.tsv"

    def splits(self) -> list[str]:
        return sorted(path.stem for path in self.root.glob("[!.]*.tsv"))

    def labels(self, split: str, name: str) -> Path:
        return self.root / f"{split}.{name}"

    def padded_labels(self, split: str, name: str) -> Path:
        return self.root / f"{split}.{name}.npy"

    def dictionary(self, name: str) -> Path:
        return self.root / f"dict.{name}.txt"

    def label_names(self) -> list[str]:
        """Those that have a dictionary, with numbered ones in the order of their numbers."""
        names = (path.name[5:-4] for path in self.root.glob("dict.?*.txt"))
        return sorted(names, key=lambda name: (name.rstrip("0123456789"), len(name), name))


FOLDER_TASK = "hubert/folder"  # stage 10's, which writes it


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
        raise UserError(f"{folder.description} was written by a newer khumbu. Update this one.")
    return description
