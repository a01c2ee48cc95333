"""The names of its files."""

from dataclasses import dataclass
from pathlib import Path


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
