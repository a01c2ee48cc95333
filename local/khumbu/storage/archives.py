"""Archives of arrays, in the forms that lhotse's readers take."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np

from khumbu.arrays import Array, in_pieces

# Both are lhotse's: its reader assumes the first, and the second is its default precision, 2**-5.
_LILCOM_CHUNK_FRAMES = 500
_LILCOM_TICK_POWER = -5


class Archive(Protocol):
    def __init__(self, path: Path) -> None: ...

    def write(self, name: str, pieces: Iterable[Array]) -> tuple[str, tuple[int, int]]:
        """Store an array that arrives in pieces; give its storage key and its shape."""

    def close(self) -> None: ...


class LilcomChunkyArchive:
    """Compressed chunks end to end. A key is an offset, then the chunks' sizes."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")

    def write(self, name: str, pieces: Iterable[Array]) -> tuple[str, tuple[int, int]]:
        import lilcom

        numbers, frames, width = [self._file.tell()], 0, 0
        for chunk in in_pieces(pieces, _LILCOM_CHUNK_FRAMES):
            # lilcom overwrites its input with the rounded values.
            numbers.append(self._file.write(lilcom.compress(chunk.copy(), tick_power=_LILCOM_TICK_POWER)))
            frames, width = frames + len(chunk), chunk.shape[1]
        return ",".join(map(str, numbers)), (frames, width)

    def close(self) -> None:
        self._file.close()


class DeferringFile(io.FileIO):
    """Keeps write errors, such as a full disk, from C libraries that cannot recover, until `check`."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        written = 0
        try:
            while written < len(view) and not self.error:
                written += super().write(view[written:])
        except OSError as error:
            self.error = error
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0

    def check(self) -> None:
        if self.error:
            raise self.error


class Hdf5Archive:
    """One dataset an array."""

    def __init__(self, path: Path) -> None:
        import h5py

        self._file = DeferringFile(path, "w+")
        self._hdf5 = h5py.File(self._file, "w")

    def write(self, name: str, pieces: Iterable[Array]) -> tuple[str, tuple[int, int]]:
        array = np.concatenate(list(pieces))
        return self._put(name, array), (array.shape[0], array.shape[1])

    def _put(self, name: str, data: Any) -> str:
        key = quote(name, safe="+")  # a slash would make a group
        self._hdf5.create_dataset(key, data=data, track_times=False)
        self._file.check()
        return key

    def close(self) -> None:
        with self._file:
            self._hdf5.close()
        self._file.check()
