"""Archives of arrays, in the forms that lhotse's readers take."""

import io
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

import numpy as np

from khumbu.arrays import Array, in_pieces

_LILCOM_CHUNK_FRAMES = 500  # lhotse's reader assumes it


class Stored(NamedTuple):
    key: str
    shape: tuple[int, ...]
    checksum: int  # of its stored bytes, by which validation tells which cut is damaged


class Archive(Protocol):
    def __init__(self, path: Path) -> None: ...

    def write(self, name: str, pieces: Iterable[Array]) -> Stored:
        """Store an array that arrives in pieces."""

    def close(self) -> None: ...


def _compress(array: Array) -> bytes:
    from khumbu.storage.lilcom_format import compress  # numba is too heavy for the other users of this module

    return compress(array)


class LilcomChunkyArchive:
    """Compressed chunks end to end. A key is an offset, then the chunks' sizes."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")

    def write(self, name: str, pieces: Iterable[Array]) -> Stored:
        numbers, frames, width, checksum = [self._file.tell()], 0, 0, 0
        for chunk in in_pieces(pieces, _LILCOM_CHUNK_FRAMES):
            data = _compress(chunk)
            numbers.append(self._file.write(data))
            frames, width, checksum = frames + len(chunk), chunk.shape[1], zlib.crc32(data, checksum)
        return Stored(",".join(map(str, numbers)), (frames, width), checksum)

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

    def write(self, name: str, pieces: Iterable[Array]) -> Stored:
        array = np.concatenate(list(pieces))
        key, data = quote(name, safe="+"), self._as_stored(array)  # a slash would make a group
        self._hdf5.create_dataset(key, data=data, track_times=False)
        self._file.check()
        return Stored(key, array.shape, zlib.crc32(data.tobytes()))

    def _as_stored(self, array: Array) -> Array | np.void:
        return array

    def close(self) -> None:
        with self._file:
            self._hdf5.close()
        self._file.check()


class LilcomHdf5Archive(Hdf5Archive):
    """Each array is compressed whole, so a cut's features are held in memory, as they are when read."""

    def _as_stored(self, array: Array) -> Array | np.void:
        return np.void(_compress(array))


def stored_checksum(path: Path, key: str) -> int:
    """What `Stored.checksum` is for the bytes that the archive holds now."""
    if path.suffix == ".lca":
        offset, *sizes = map(int, key.split(","))
        with path.open("rb") as file:
            file.seek(offset)
            return zlib.crc32(file.read(sum(sizes)))
    import h5py

    with h5py.File(path, locking=False) as hdf5:
        return zlib.crc32(hdf5[key][()].tobytes())


class OpenArchives(ExitStack):
    """Reads from any of these archives. Opening HDF5 takes longer than reading a short cut, so files stay open."""

    def __init__(self) -> None:
        super().__init__()
        self._hdf5: dict[str, Any] = {}

    def load(self, path: str, key: str) -> Array:
        """Storing it again gives the same bytes."""
        if path.endswith(".lca"):
            offset, *sizes = map(int, key.split(","))
            with open(path, "rb") as file:
                file.seek(offset)
                chunks = [file.read(size) for size in sizes]
        else:
            import h5py

            if path not in self._hdf5:
                self._hdf5[path] = self.enter_context(h5py.File(path, locking=False))
            stored: Array = self._hdf5[path][key][()]
            if stored.dtype.kind != "V":
                return stored
            chunks = [stored.tobytes()]
        import lilcom

        return np.concatenate([lilcom.decompress(chunk) for chunk in chunks], dtype=np.float32)


def load_array(path: str, key: str) -> Array:
    with OpenArchives() as archives:
        return archives.load(path, key)
