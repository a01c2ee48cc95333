"""Pretrained models by hub name or folder, each known by the contents of its files.

The work directory records the revision that it first took from the hub, and keeps to it.
"""

import os
from collections.abc import Callable
from pathlib import Path

import msgspec

from khumbu.digests import digest, file_digest
from khumbu.engine.stamps import NotReady
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError
from khumbu.models.folder import model_files
from khumbu.models.hub import download, download_onnx
from khumbu.storage.atomic import write_atomically


class Model(msgspec.Struct, kw_only=True):
    format: int = 1
    folder: str
    identity: str
    revision: str | None  # on the hub
    files: dict[str, tuple[int, int]]  # sizes and times, which spare reading the files again
    inodes: list[tuple[int, int]] = []  # with the times of their last change: a checkpoint may be swapped for its like

    @property
    def gigabytes(self) -> float:
        return sum(size for size, _ in self.files.values()) / 2**30


# Folders whose contents this process has read, for runs that may not write a record.
_measured: dict[Path, Model] = {}


def find_model(state: WorkDir, source: str, flag: str) -> Model:
    """The model as it is on disk now. Uses no network and writes nothing."""
    recorded = _recorded(state, source)
    if os.path.isabs(source):
        if not os.path.exists(source):
            raise UserError(f"{flag} {source} is not a folder or a file.")
        return recorded if recorded and _is_intact(recorded) else _measure(Path(source), None)
    if recorded and _is_intact(recorded):
        return recorded
    raise NotReady(f"{source} has not been fetched yet")


def fetch_model(
    state: WorkDir,
    source: str,
    flag: str,
    check: Callable[[Path], object],
    more_files: tuple[str, ...] = (),
    is_onnx: bool = False,
) -> Model:
    """Download if need be. `check` sees the folder's JSON files before any weights are fetched."""
    recorded = _recorded(state, source)
    try:
        model = find_model(state, source, flag)
        check(Path(model.folder))
    except NotReady:
        revision = recorded.revision if recorded else None
        if is_onnx:
            model = _measure(*download_onnx(source, revision, flag))
        else:
            model = _measure(folder := download(source, revision, flag, check, more_files), revision=folder.name)
    if model != recorded:
        write_atomically(state.model_record(digest(source)), msgspec.json.encode(model))
    return model


def record_folders(state: WorkDir) -> None:
    """Keep what `find_model` had to read, as after a model was moved, so that the next run need not."""
    for folder, model in _measured.items():
        if model.revision is None:
            write_atomically(state.model_record(digest(str(folder))), msgspec.json.encode(model))


def _recorded(state: WorkDir, source: str) -> Model | None:
    try:
        return msgspec.json.decode(state.model_record(digest(source)).read_bytes(), type=Model)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _sizes_and_times(folder: Path) -> dict[str, tuple[int, int]]:
    return {path.name: (path.stat().st_size, path.stat().st_mtime_ns) for path in model_files(folder)}


def _inodes(folder: Path) -> list[tuple[int, int]]:
    return [(path.stat().st_ino, path.stat().st_ctime_ns) for path in model_files(folder)]


def _is_intact(model: Model) -> bool:
    try:
        folder = Path(model.folder)
        return _sizes_and_times(folder) == model.files and bool(model.revision or _inodes(folder) == model.inodes)
    except (OSError, UserError):
        return False


def _measure(folder: Path, revision: str | None) -> Model:
    if folder not in _measured or not _is_intact(_measured[folder]):
        files, inodes = _sizes_and_times(folder), _inodes(folder)
        identity = digest({str(path.relative_to(folder)): file_digest(path) for path in model_files(folder)})
        _measured[folder] = Model(folder=str(folder), identity=identity, revision=revision, files=files, inodes=inodes)
    return _measured[folder]
