"""Stamps: the proof that a task is done, and the reason when it is not."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from khumbu.counts import Amount, Counts
from khumbu.digests import digest, file_digest
from khumbu.engine.task import SHARDS, Task, what_changed
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError
from khumbu.settings.values import show

FORMAT_VERSION = 3
NEW = "not done yet"
# A stamp with one of these versions matches no task, but keeps its facts: what was fitted outlives it.
INTERRUPTED, DAMAGED = 0, -1
VOID_VERSIONS = {INTERRUPTED: "it was interrupted", DAMAGED: "validation found it damaged"}


class Written(msgspec.Struct, array_like=True):
    size: int
    checksum: str  # empty for what one section only hands to another

    @staticmethod
    def of(path: Path) -> "Written":
        if not path.is_dir():
            return Written(path.stat().st_size, file_digest(path))
        files = {file.name: Written.of(file) for file in path.iterdir()}
        return Written(sum(each.size for each in files.values()), digest(files))


class Stamp(msgspec.Struct, kw_only=True):
    """Paths are relative to the work directory."""

    format: int = FORMAT_VERSION
    version: int
    settings: dict[str, Any]
    inputs: dict[str, str]
    work_dir: str  # where it lay when the outputs were written
    outputs: dict[str, Written]
    file_counts: dict[str, int] = {}  # of outputs that are folders, with more files than a run should stat
    links: list[str] = []
    folders: list[str] = []  # put in place whole; only their presence is checked
    uses: list[str] = []  # other tasks' outputs that these point into, and which must outlive them
    counts: Counts | None = None
    facts: dict[str, Any] = {}  # small results, for later tasks and for messages
    audio_seconds: float = 0.0
    wall_seconds: float = 0.0
    peak_megabytes: int = 0
    run: str = ""  # that made it
    choice: str = ""
    form: dict[str, str] = {}
    outdated: str = ""  # what an earlier release got wrong in it

    @property
    def digest(self) -> str:
        """Stands for the result: a redo that gives the same bytes disturbs nothing after it."""
        return digest(self.outputs)

    @property
    def given(self) -> Amount:
        """What it hands to the next stage."""
        return self.counts.kept + self.counts.copies if self.counts else Amount()


class _Format(msgspec.Struct):
    format: int


class NotReady(Exception):
    """A stage cannot be planned yet; the message says what it waits for."""


class Stamps:
    def __init__(self, state: WorkDir) -> None:
        self._state = state
        self._read: dict[tuple[str, str], Stamp | None] = {}
        self.upgraded: dict[tuple[str, str], Stamp] = {}  # in place of older ones that a run may not write over

    def path(self, stage: str, name: str) -> Path:
        return self._state.stamps(stage) / f"{name}.json"

    def find(self, stage: str, name: str) -> Stamp | None:
        if (stage, name) not in self._read:
            self._read[stage, name] = self.upgraded.get((stage, name)) or _read_stamp(self.path(stage, name))
        return self._read[stage, name]

    def get(self, stage: str, name: str) -> Stamp:
        if (stamp := self.find(stage, name)) is None:
            raise NotReady(NEW)
        return stamp

    def of(self, task: Task) -> Stamp:
        return self.get(task.stage, task.name)

    def forget(self) -> None:
        """Read from disk again, after work was done."""
        self._read.clear()

    def stages(self) -> list[str]:
        """All that have run here, whether or not the recipe has them now."""
        return sorted(path.name for path in self._state.stamps("").glob("[!.]*"))

    def names(self, stage: str, group: str = "", shards: bool = True) -> Iterator[str]:
        top = self._state.stamps(stage)
        for folder, subfolders, files in os.walk(top / group):
            if not shards and SHARDS in subfolders:
                subfolders.remove(SHARDS)
            prefix = folder[len(str(top)) + 1 :]
            yield from (os.path.join(prefix, file[:-5]) for file in sorted(files) if file.endswith(".json"))

    def why_stale(self, task: Task, max_reject_rate: float) -> str | None:
        """None if the task is done. This one check serves running, --status and --dry-run."""
        stamp = self.find(task.stage, task.name)
        if stamp is None:
            return NEW
        if stamp.outdated:
            return stamp.outdated
        if stamp.version in VOID_VERSIONS or (stamp.version != task.version and not task.news):
            return VOID_VERSIONS.get(stamp.version, "made by another version of this step")
        if changes := changed_settings(stamp, task):
            return ", ".join(changes)
        if inputs := changed_inputs(stamp, task):
            is_news = task.news and (stamp.version != task.version or stamp.inputs.keys().isdisjoint(inputs))
            return task.news if is_news else what_changed(inputs)
        if stamp.version != task.version:
            return task.news
        if stamp.counts and stamp.counts.reject_rate > max_reject_rate:
            return "its rejects are past --max-reject-rate"
        return fault_in_outputs(self._state.root, stamp)

    def was_made_by(self, run: str, task: Task) -> bool:
        """Even under --force, a task that this run has finished is done."""
        stamp = self.find(task.stage, task.name)
        return stamp is not None and stamp.run == run and not self.why_stale(task, max_reject_rate=1.0)

    def folders_of(self, tasks: list[Task]) -> list[Path]:
        """All that lead to their stamps and to the outputs that those name, outermost first."""
        files = [self.path(task.stage, task.name) for task in tasks]
        stamps = filter(None, (self.find(task.stage, task.name) for task in tasks))
        files += [self._state.root / name for stamp in stamps for name in stamp.outputs]
        return sorted({folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)})


def fault_in_outputs(root: Path, stamp: Stamp) -> str | None:
    for name, output in stamp.outputs.items():
        try:
            path, files = os.path.join(root, name), stamp.file_counts.get(name)
            size = len(os.listdir(path)) if files else os.stat(path).st_size
        except (FileNotFoundError, NotADirectoryError):
            return f"{name} is missing"
        if size != (expected := files or output.size):
            return f"{name} has {size} {'files' if files else 'bytes'} instead of {expected}"
    missing = [name for name in stamp.links if not (root / name).is_symlink()]
    missing += [name for name in stamp.folders if not (root / name).is_dir()]
    return f"{missing[0]} is missing" if missing else None


def changed_inputs(stamp: Stamp, task: Task) -> list[str]:
    return [name for name in task.inputs | stamp.inputs if stamp.inputs.get(name) != task.inputs.get(name)]


def changed_settings(stamp: Stamp, task: Task) -> list[str]:
    pairs = ((name, show(stamp.settings.get(name)), show(task.settings.get(name))) for name in task.settings)
    changes = [f"{name} {old or 'none'} -> {new or 'none'}" for name, old, new in pairs if old != new]
    return changes or [f"{name} no longer applies" for name in stamp.settings if name not in task.settings]


def _read_stamp(path: Path) -> Stamp | None:
    try:
        data = path.read_bytes()
        if msgspec.json.decode(data, type=_Format).format > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer khumbu. Update this one, or use another --work-dir.")
        return msgspec.json.decode(data, type=Stamp)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        return None
