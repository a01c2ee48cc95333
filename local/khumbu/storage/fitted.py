"""Small fitted arrays in a .npz file, with a version."""

import io
import zipfile
from pathlib import Path

import numpy as np

from khumbu.arrays import Array
from khumbu.errors import UserError

FORMAT_VERSION = 1


def write_centres(path: Path, centres: Array) -> None:
    """As numpy's savez, but without the time of day, so that the same model is the same file."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in (("format", np.array(FORMAT_VERSION)), ("centres", centres)):
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as file:
                np.save(file, array)
    path.write_bytes(data.getvalue())


def read_centres(path: Path) -> Array:
    with np.load(path, allow_pickle=False) as stored:
        if stored["format"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer khumbu. Update this one.")
        centres: Array = stored["centres"]
    return centres
