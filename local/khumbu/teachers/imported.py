"""Stage 9 with --codebook-indexes: each array is checked, and copied into the work directory."""

from contextlib import closing
from pathlib import Path

import h5py
import msgspec
import numpy as np

from khumbu.arrays import Array
from khumbu.engine.job import Job
from khumbu.errors import Rejected
from khumbu.features.lookup import Lookup, table_of
from khumbu.manifests import Cut, TemporalArray
from khumbu.quantizer.codebooks import CODEBOOK_SIZE
from khumbu.table.extractor import CutFunction
from khumbu.table.runner import write_rows

_MOST_FRAMES_OFF = 3  # teachers lose a frame or so at the ends


class _Archives(dict[str, h5py.File]):
    def __missing__(self, path: str) -> h5py.File:
        self[path] = h5py.File(path, "r", locking=False)
        return self[path]

    def close(self) -> None:
        for file in self.values():
            file.close()


def copy_indexes(job: Job) -> None:
    with table_of(job) as table, closing(_Archives()) as theirs:
        write_rows(job, CutFunction(lambda cut: _indexes(cut, table, theirs)))


def _indexes(cut: Cut, table: Lookup, archives: _Archives) -> Array:
    if not (found := table.find(cut)):
        raise Rejected("no cut of this audio is in --codebook-indexes")
    name, stored = found[0], msgspec.json.decode(found[1], type=TemporalArray)
    kind, path, key = stored.array.storage_type, stored.array.storage_path, stored.array.storage_key
    if kind not in ("numpy_hdf5", "numpy_files"):
        raise Rejected(f"the indexes of {name} are stored as {kind}, not as numpy_hdf5 or numpy_files")
    try:
        indexes: Array = archives[path][key][()] if kind == "numpy_hdf5" else np.load(Path(path, key), None, False)
    except (OSError, KeyError, ValueError) as error:
        if isinstance(error, PermissionError):
            raise
        raise Rejected(f"the indexes of {name} cannot be read from {path}: {error}") from None
    if indexes.shape[1:] != (stored.num_features,) or not np.isin(indexes, np.arange(CODEBOOK_SIZE)).all():
        raise Rejected(f"the array of {name} is not {stored.num_features} indexes from 0 to 255 for each frame")
    if abs(len(indexes) - cut.duration / stored.frame_shift) > _MOST_FRAMES_OFF:
        raise Rejected(f"{name} has {len(indexes)} frames of {stored.frame_shift:g} s, for {cut.duration:.2f} s")
    return indexes.astype(np.uint8)
