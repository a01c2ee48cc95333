"""Results of other settings, which are kept until the user cleans, so that going back to them computes nothing.

A shard's files are named after what made them, and stay where they are. Those of a fit have a fixed name, so
the shelf holds copies.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from khumbu.digests import digest
from khumbu.engine.lease import remove
from khumbu.engine.stamps import INTERRUPTED, VOID_VERSIONS, Stamp, Stamps, fault_in_outputs, read_stamp
from khumbu.engine.task import Task, is_shard
from khumbu.paths import StateDir
from khumbu.storage.atomic import replacing, write_atomically

_STAMP, _NAME = "stamp.json", "name"


@dataclass(frozen=True)
class Shelved:
    folder: Path
    name: str
    stamp: Stamp


class Shelf:
    """One stage's. Changing it needs the stage's lock."""

    def __init__(self, state: StateDir, stamps: Stamps, stage: str) -> None:
        self._state, self._stamps, self._stage = state, stamps, stage

    def _folder(self, name: str, made: Stamp | Task) -> Path:
        return self._state.shelf(self._stage) / digest([name, made.version, made.settings, made.inputs])

    def put(self, name: str, choice: str) -> bool:
        """Keep this task's result, if another choice than the present one made it and it is whole."""
        stamp = self._stamps.find(self._stage, name)
        if not choice or not stamp or stamp.choice == choice or stamp.version in VOID_VERSIONS:
            return False
        if fault_in_outputs(self._state.root, stamp):
            return False
        folder = self._folder(name, stamp)
        for file in () if is_shard(name) else stamp.outputs:
            _copy(self._state.root / file, folder / "files" / file)
        write_atomically(folder / _NAME, name.encode())
        write_atomically(folder / _STAMP, msgspec.json.encode(stamp))
        return True

    def drop(self, task: Task) -> None:
        """Before a task is computed, so that the shelf never vouches for the same files as its stamp."""
        if task.choice:
            remove(self._folder(task.name, task))

    def find(self, task: Task) -> Shelved | None:
        folder = self._folder(task.name, task)
        stamp = read_stamp(folder / _STAMP) if task.choice else None
        if not stamp or fault_in_outputs(self._state.root if task.is_shard else folder / "files", stamp):
            return None
        return Shelved(folder, task.name, stamp)

    def take_back(self, kept: Shelved) -> None:
        path = self._stamps.path(self._stage, kept.name)
        if not is_shard(kept.name):
            write_atomically(path, msgspec.json.encode(msgspec.structs.replace(kept.stamp, version=INTERRUPTED)))
            for file in kept.stamp.outputs:
                _copy(kept.folder / "files" / file, self._state.root / file)
        write_atomically(path, msgspec.json.encode(kept.stamp))
        remove(kept.folder)

    def __iter__(self) -> Iterator[Shelved]:
        for path in sorted(self._state.shelf(self._stage).glob(f"*/{_STAMP}")):
            if stamp := read_stamp(path):
                yield Shelved(path.parent, path.with_name(_NAME).read_bytes().decode(), stamp)

    def files_in_place(self) -> set[str]:
        return {file for kept in self if is_shard(kept.name) for file in kept.stamp.outputs}


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)
