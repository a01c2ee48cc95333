"""Records of numbers in temporary files, one for each field, so that only the fields in use take memory."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from khumbu.arrays import Array

_CHUNK_BYTES = 4 << 20


class DiskTable:
    """It is indexed by a field's name, as a structured array is."""

    def __init__(self, dtype: np.dtype[Any], chunks: Iterable[Array] = ()) -> None:
        self.dtype, self._length, self._held = dtype, 0, bytearray()
        self._files = {name: tempfile.TemporaryFile() for name in dtype.names or ()}  # noqa: SIM115
        self.extend(chunks)

    def append(self, records: bytes) -> None:
        self._held += records
        if len(self._held) > _CHUNK_BYTES:
            self._flush()

    def extend(self, chunks: Iterable[Array]) -> None:
        for chunk in chunks:
            self.append(chunk.tobytes())

    def _flush(self) -> None:
        records, self._held = np.frombuffer(self._held, self.dtype), bytearray()
        for name, file in self._files.items() if len(records) else ():
            file.seek(0, os.SEEK_END)
            file.write(records[name].tobytes())
            file.flush()
        self._length += len(records)

    def __len__(self) -> int:
        return self._length + len(self._held) // self.dtype.itemsize

    def __getitem__(self, name: str) -> Array:
        """Writing to it changes the table. Its pages leave memory when it is let go."""
        self._flush()
        if not self._length:
            return np.zeros(0, self.dtype[name])
        return np.asarray(np.memmap(self._files[name], self.dtype[name], "r+"))

    def __setitem__(self, name: str, values: Array) -> None:
        self[name][:] = values

    def pieces(self, name: str) -> Iterator[tuple[int, Array]]:
        """Of a field that is too wide to hold whole. Each comes with its first row's number."""
        step = _CHUNK_BYTES // self.dtype[name].itemsize
        return ((first, self[name][first : first + step]) for first in range(0, len(self), step))

    def chunks(self, chosen: Array) -> Iterator[Array]:
        """The records for which `chosen` is true."""
        for first in range(0, len(chosen), step := _CHUNK_BYTES // self.dtype.itemsize):
            chunk = np.empty(np.count_nonzero(own := chosen[first : first + step]), self.dtype)
            for name in self._files:
                chunk[name] = self[name][first : first + len(own)][own]
            yield chunk
