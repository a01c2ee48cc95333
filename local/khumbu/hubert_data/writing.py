"""Writing one label set of one split, as text and as a padded array, and the same for each of its shards."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from khumbu.arrays import Array
from khumbu.hubert_data.folder import HubertDir
from khumbu.hubert_data.tables import FIRST_ID, plain_lines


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
