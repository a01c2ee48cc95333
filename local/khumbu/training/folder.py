"""The names of a run's files."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunFolder:
    """One run of training."""

    root: Path

    @property
    def record(self) -> Path:
        return self.root / "run.json"

    def checkpoint(self, name: str) -> Path:
        """`name` is last, best or averaged."""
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
    def centres(self) -> Path:
        return self.root / "centres.npy"


def runs_in(folder: Path) -> list[RunFolder]:
    """Those that have any weights."""
    return [RunFolder(root) for root in sorted({path.parent for path in folder.glob("*/*.pt")})]
