"""A training run's folder, and its record of the settings that may not change."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from khumbu.errors import UserError


@dataclass(frozen=True)
class RunFolder:
    """One run of training."""

    root: Path

    @property
    def record(self) -> Path:
        return self.root / "run.json"

    def checkpoint(self, name: str) -> Path:
        """`name` is last, best, averaged, epoch-N, or averaged-M-N for the average of other epochs than the run's."""
        return self.root / f"{name}.pt"

    @property
    def has_weights(self) -> bool:
        return any(self.root.glob("*.pt"))

    def epoch(self, number: int) -> Path:
        return self.checkpoint(f"epoch-{number}")

    def epochs(self) -> list[int]:
        """Those that are kept."""
        found = (re.fullmatch(r"epoch-([0-9]+)\.pt", path.name) for path in self.root.glob("epoch-*"))
        return sorted(int(each[1]) for each in found if each)

    @property
    def log(self) -> Path:
        return self.root / "train.log"

    @property
    def curves(self) -> Path:
        return self.root / "tensorboard"

    @property
    def training_text(self) -> Path:
        return self.root / "training_text.txt.gz"

    @property
    def training_audio(self) -> Path:
        """Each stretch of a recording that the run has been trained on."""
        return self.root / "training_audio.jsonl.gz"

    @property
    def centres(self) -> Path:
        return self.root / "centres.npy"


def checkpoint_name(text: str) -> str:
    if not re.fullmatch("averaged|best|last|epoch-[1-9][0-9]*", name := text.lower().removesuffix(".pt")):
        raise UserError(f"{text!r} is not a choice. Choose from: averaged, best, last, or an epoch such as epoch-2.")
    return name


def runs_in(folder: Path) -> list[RunFolder]:
    """Those that have any weights."""
    return [RunFolder(root) for root in sorted({path.parent for path in folder.glob("*/*.pt")})]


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
        raise UserError(f"{folder.record} was written by a newer khumbu. Update this one.")
    return record
