"""Results of other settings, which are kept until the user cleans, so that going back to them computes nothing.

A shard's files are named after what made them, and stay where they are. Those of a fit have a fixed name, so
the cache holds copies.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from khumbu.digests import digest
from khumbu.engine.lease import remove
from khumbu.engine.stamps import INTERRUPTED, VOID_VERSIONS, Stamp, Stamps, fault_in_outputs
from khumbu.engine.task import Task, is_shard
from khumbu.engine.work_dir import WorkDir
from khumbu.storage.atomic import replacing, write_atomically

_ENTRY = "entry.json"


class CachedResult(msgspec.Struct):
    name: str
    stamp: Stamp


class ResultCache:
    """The cache of one stage. Changing it needs the stage's lock."""

    def __init__(self, state: WorkDir, stamps: Stamps, stage: str) -> None:
        self._state, self._stamps, self._stage = state, stamps, stage

    def folder(self, name: str, made: Stamp | Task) -> Path:
        return self._state.result_cache(self._stage) / digest([name, made.version, made.settings, made.inputs])

    def put(self, name: str, choice: str) -> None:
        """Keep this task's result, if another choice than the present one made it and it is whole."""
        stamp = self._stamps.find(self._stage, name)
        if not choice or not stamp or stamp.choice == choice or stamp.version in VOID_VERSIONS:
            return
        if fault_in_outputs(self._state.root, stamp):
            return
        folder = self.folder(name, stamp)
        for file in () if is_shard(name) else stamp.outputs:
            _copy(self._state.root / file, folder / "files" / file)
        write_atomically(folder / _ENTRY, msgspec.json.encode(CachedResult(name, stamp)))

    def drop(self, name: str, made: Stamp | Task) -> None:
        remove(self.folder(name, made))

    def find(self, task: Task) -> CachedResult | None:
        folder = self.folder(task.name, task)
        kept = _read(folder) if task.choice else None
        root = self._state.root if task.is_shard else folder / "files"
        return kept if kept and not fault_in_outputs(root, kept.stamp) else None

    def restore(self, kept: CachedResult) -> None:
        path, folder = self._stamps.path(self._stage, kept.name), self.folder(kept.name, kept.stamp)
        if not is_shard(kept.name):
            write_atomically(path, msgspec.json.encode(msgspec.structs.replace(kept.stamp, version=INTERRUPTED)))
            for file in kept.stamp.outputs:
                _copy(folder / "files" / file, self._state.root / file)
        write_atomically(path, msgspec.json.encode(kept.stamp))
        remove(folder)

    def entries(self) -> Iterator[tuple[Path, CachedResult]]:
        folders = sorted(self._state.result_cache(self._stage).glob("*"))
        return ((folder, kept) for folder in folders if (kept := _read(folder)))

    def move(self, folder: Path, kept: CachedResult) -> None:
        """Store an entry whose stamp has changed under its new key."""
        write_atomically(folder / _ENTRY, msgspec.json.encode(kept))
        if not (target := self.folder(kept.name, kept.stamp)).exists():
            folder.rename(target)

    def __iter__(self) -> Iterator[CachedResult]:
        return (kept for _, kept in self.entries())

    def files_in_place(self) -> set[str]:
        return {file for kept in self if is_shard(kept.name) for file in kept.stamp.outputs}


def _read(folder: Path) -> CachedResult | None:
    try:
        return msgspec.json.decode((folder / _ENTRY).read_bytes(), type=CachedResult)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return None


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)
