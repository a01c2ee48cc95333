"""A split's labels as fairseq's ids, from text or from a padded array. Row i is always the tsv's row i."""

import mmap
from array import array
from pathlib import Path
from typing import Protocol

import numpy as np

from khumbu.arrays import Array
from khumbu.errors import UserError
from khumbu.hubert_data.description import SEQUENCE
from khumbu.hubert_data.tables import FIRST_ID, Table, plain_lines, shown

_SEQUENCE_NAMES = ("ltr", "wrd", "phn", "bpe")
_USUAL_RATES = np.array([12.5, 25, 50, 75, 100, 150])
_MEASURED_ROWS = 50


class Labels(Protocol):
    path: Path

    def __len__(self) -> int: ...

    def read(self, row: int, first: int = 0, end: int | None = None) -> Array: ...


class TextLabels:
    def __init__(self, path: Path, ids: dict[bytes, int]) -> None:
        self.path, self._ids, self._ends = path, ids, array("q", [0])
        for line in plain_lines(path):
            self._ends.append(self._ends[-1] + len(line))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def read(self, row: int, first: int = 0, end: int | None = None) -> Array:
        with self.path.open("rb", buffering=0) as file:
            file.seek(self._ends[row])
            words = file.read(self._ends[row + 1] - self._ends[row]).split(None, -1 if end is None else end)[first:end]
        try:
            return np.fromiter(map(self._ids.__getitem__, words), np.int32, len(words))
        except KeyError as error:
            label = shown(error.args[0])
            raise UserError(
                f"{self.path}:{row + 1}: {label} is not in the dictionary, so it would read as <unk>."
            ) from None


class StoredLabels:
    def __init__(self, source: Labels, size: int) -> None:
        self.path, kind = source.path, np.min_scalar_type(size)
        self._rows = [source.read(row).astype(kind) for row in range(len(source))]

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, row: int, first: int = 0, end: int | None = None) -> Array:
        return self._rows[row][first:end]


class MappedLabels:
    def __init__(self, path: Path, ids: dict[bytes, int]) -> None:
        self.path, self._size = path, FIRST_ID + len(ids)
        try:
            stored = np.lib.format.open_memmap(path, "r")
        except FileNotFoundError:
            raise UserError(f"{path} is missing.") from None
        except Exception as error:  # numpy raises many kinds for a damaged header
            raise UserError(f"{path} is not an array that can be mapped: {error}.") from None
        if stored.ndim != 2 or stored.dtype.kind != "i":
            raise UserError(f"{path} should hold signed integers [rows, longest], not {stored.dtype} {stored.shape}.")
        with path.open("rb") as file:
            self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._array: Array = np.ndarray(stored.shape, stored.dtype, self._memory, stored.offset, stored.strides)

    def __len__(self) -> int:
        return len(self._array)

    def read(self, row: int, first: int = 0, end: int | None = None) -> Array:
        labels: Array = self._array[row, first:end].copy()
        self._memory.madvise(mmap.MADV_DONTNEED)  # or every page that was ever read would count as ours
        labels = labels[: np.count_nonzero(labels != -1)]
        if len(labels) and not FIRST_ID <= labels.min() <= labels.max() < self._size:
            raise UserError(
                f"{self.path}: row {row} has values outside {FIRST_ID} to {self._size - 1}. "
                f"Label k must be stored as k + {FIRST_ID}, and padding as -1 at the end."
            )
        return labels


def require_same_rows(labels: Labels, table: Table) -> None:
    if len(labels) != len(table):
        raise UserError(f"{labels.path} has {len(labels):,} rows, and {table.path} has {len(table):,}.")


def measured_rate(name: str, labels: Labels, seconds: Array) -> float:
    """From the longest rows, where a frame more or less counts least."""
    if name in _SEQUENCE_NAMES:
        return SEQUENCE
    rows = np.argsort(-seconds, kind="stable")[:_MEASURED_ROWS]
    rate = float(np.median([len(labels.read(row)) / max(seconds[row], 1e-9) for row in rows]))
    usual = float(_USUAL_RATES[np.abs(_USUAL_RATES - rate).argmin()])
    # Windows that do not overhang the ends give a frame or two fewer.
    return usual if abs(usual - rate) * seconds[rows].min() <= 2 else max(0.01, round(rate, 2))
