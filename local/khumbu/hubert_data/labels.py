"""The label files of data/hubert/: writing them, and reading them back."""

import mmap
from array import array
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

import numpy as np

from khumbu.arrays import Array
from khumbu.errors import UserError
from khumbu.hubert_data.folder import SEQUENCE, HubertDir
from khumbu.hubert_data.tables import FIRST_ID, Table, plain_lines, shown


class LabelWriter:
    def __init__(
        self,
        output: Callable[[Path], Path],
        folder: HubertDir,
        files: ExitStack,
        split: str,
        name: str,
        shape: tuple[int, int],
        symbols: list[str],
    ) -> None:
        """`output` gives the name under which to write a file."""
        self._place, self._name, self._symbols, self._longest = (output, folder), name, symbols, shape[1]
        self._kind = np.dtype("<i2" if FIRST_ID + len(symbols) < 2**15 else "<i4")
        self._words = np.array([f"{symbol} ".encode() for symbol in symbols])
        self._paths = [output(path(split, name)) for path in (folder.labels, folder.padded_labels)]
        self._text, self._padded = (files.enter_context(path.open("wb")) for path in self._paths)
        header = {"descr": self._kind.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(self._padded, header)

    def write(self, labels: Array) -> None:
        """`labels` are places among the symbols."""
        padded = np.full(self._longest, -1, self._kind)
        padded[: len(labels)] = labels
        padded[: len(labels)] += FIRST_ID
        self._append(self._words[labels].tobytes().replace(b"\0", b"")[:-1] + b"\n", padded.tobytes())

    def _append(self, line: bytes, padded: bytes) -> None:
        self._text.write(line)
        self._padded.write(padded)

    def deal_out(self, shards: list[str], rows: int) -> None:
        """Once it is closed: its rows to the shards in turn, so that each has some of every speaker."""
        with ExitStack() as files, self._paths[1].open("rb") as padded:
            shapes = ((len(range(first, rows, len(shards))), self._longest) for first in range(len(shards)))
            writers = [
                LabelWriter(*self._place, files, shard, self._name, shape, self._symbols)
                for shard, shape in zip(shards, shapes, strict=True)
            ]
            np.lib.format.read_magic(padded)
            np.lib.format.read_array_header_1_0(padded)
            for row, line in enumerate(plain_lines(self._paths[0])):
                writers[row % len(shards)]._append(line, padded.read(self._longest * self._kind.itemsize))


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
