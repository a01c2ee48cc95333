"""Running one task: write under temporary names, rename, and stamp last."""

import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from khumbu.code.folders import blamed
from khumbu.counts import Counts
from khumbu.engine.lease import Lease, remove
from khumbu.engine.stamps import INTERRUPTED, Stamp, Stamps, Written, changed_settings
from khumbu.engine.task import Task
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError, explain_os_error
from khumbu.storage.atomic import sync, temporary_name

T = TypeVar("T")
SECTION = "section"  # a param of a task that writes only a part of a set's outputs
NOTICE = "notice"  # a fact for the user to read as soon as the task is done


class Context(msgspec.Struct, frozen=True):
    """What all the tasks of a run share. None of it may affect a result."""

    work_dir: str
    force: bool = False
    device: str = "auto"
    max_reject_rate: float = 1.0
    batch_duration: float = 200.0
    run: str = ""  # marks its stamps


class Job:
    """What a task's function is handed. It sees the settings in its stamp, and no others."""

    def __init__(self, task: Task, context: Context, on_advance: Callable[[float], None], lease: Lease) -> None:
        self.task, self.context, self.settings = task, context, task.settings
        self.work = WorkDir(Path(context.work_dir), task.prefix)
        self.stamps = Stamps(self.work)
        self.counts: Counts | None = None
        self.facts: dict[str, Any] = {}
        self.uses: set[str] = set()
        self.folders: list[str] = []
        # Of a section: the set's outputs, each with the file that holds this part of it.
        self.section_outputs: dict[str, str] | None = {} if SECTION in task.params else None
        self._on_advance = on_advance
        self._audio_seconds = 0.0
        self._outputs: dict[Path, Path] = {}
        self._carried: dict[str, Written] = {}
        self._lease, self._journal = lease, lease.new_file()
        self._temporaries: list[Path] = []

    @property
    def stage(self) -> str:
        return self.task.stage

    def param(self, name: str, kind: type[T]) -> T:
        return msgspec.convert(msgspec.to_builtins(self.task.params[name]), kind)

    def path(self, name: str) -> Path:
        """A path among the task's params; a relative one is in the work directory."""
        return self.work.root / self.param(name, str)

    def advance(self, seconds: float) -> None:
        """Report audio as done."""
        self._audio_seconds += seconds
        self._on_advance(seconds)

    def earlier_result(self) -> Stamp | None:
        """This task's last stamp, if it had the same settings and the user has not asked to start afresh."""
        stamp = self.stamps.find(self.task.stage, self.task.name)
        return None if stamp is None or self.context.force or changed_settings(stamp, self.task) else stamp

    def output(self, path: Path) -> Path:
        """The name to write under. It becomes `path` when the function returns, and may be made a flat folder."""
        is_own = self.task.name in (name := self.work.relative(path))
        if self.section_outputs is not None and not is_own:
            path = self.work.interim(self.stage, f"{self.task.name}.{len(self.section_outputs)}")
            self.section_outputs[name] = self.work.relative(path)
        self._outputs[path] = self.scratch(path)
        return self._outputs[path]

    def temporary_of(self, path: Path) -> Path:
        """The name that `output` gave."""
        return self._outputs[path]

    def carry_over(self, name: str) -> bool:
        """Keep an output of this task's last stamp as it is, if it still has its size."""
        stamp, path = self.stamps.find(self.task.stage, self.task.name), self.work.root / name
        if stamp and name in stamp.outputs and path.is_file() and path.stat().st_size == stamp.outputs[name].size:
            self._carried[name] = stamp.outputs[name]
        return name in self._carried

    def withdraw(self, path: Path) -> None:
        """Give up an output that could not be finished."""
        self._outputs.pop(path)

    def scratch(self, beside: Path) -> Path:
        """A temporary name. It is noted before it is used, so that the next run can clear up after a kill."""
        temporary = temporary_name(beside)
        self._lease.note(self._journal, temporary)
        temporary.parent.mkdir(parents=True, exist_ok=True)
        self._temporaries.append(temporary)
        return temporary

    def run(self) -> None:
        started = time.monotonic()
        try:
            try:
                self.task.function(self)
            except (Exception, SystemExit) as error:
                raise blamed(error, str(self.task))  # noqa: B904
            self._commit(time.monotonic() - started)
        except OSError as error:
            raise UserError(f"{self.task}: {explain_os_error(error)}") from error
        finally:
            for path in (*self._temporaries, self._journal):
                remove(path)

    def _commit(self, wall_seconds: float) -> None:
        stamp = Stamp(
            version=self.task.version,
            settings=self.task.settings,
            inputs=self.task.inputs,
            work_dir=self.context.work_dir,
            outputs=dict(self._carried),
            folders=self.folders,
            uses=sorted(self.uses),
            counts=self.counts,
            facts=self.facts,
            audio_seconds=self._audio_seconds,
            wall_seconds=round(wall_seconds, 3),
            peak_megabytes=peak_megabytes(),
            run=self.context.run,
            choice=self.task.choice,
            form=self.task.form,
        )
        with ThreadPoolExecutor(1) as thread:  # waits for the disk while the checksums are taken
            # A section need not outlast a power cut.
            files = [each for each in self._outputs.values() if self.section_outputs is None and not each.is_symlink()]
            synced = thread.map(sync, files)
            for path, temporary in self._outputs.items():
                self._note_output(stamp, self.work.relative(path), temporary)
            list(synced)
        unchanged = [] if self.context.force else [path for path in self._outputs if self._is_in_place(path, stamp)]
        for path in unchanged:
            del self._outputs[path]
        stamp_path = self.stamps.path(self.task.stage, self.task.name)
        stamp_path.parent.mkdir(parents=True, exist_ok=True)
        new_stamp = self._draft(stamp)
        # After a kill among the renames, the old stamp must not vouch for new files of the same size.
        self._void(stamp_path)
        for path, temporary in self._outputs.items():
            if temporary.is_dir() and not temporary.is_symlink():
                remove(path)  # a rename replaces no folder
            temporary.replace(path)
        new_stamp.replace(stamp_path)

    def _note_output(self, stamp: Stamp, name: str, temporary: Path) -> None:
        if temporary.is_symlink():
            stamp.links.append(name)
            return
        is_interim = self.section_outputs is not None and name not in self.section_outputs.values()
        stamp.outputs[name] = Written(temporary.stat().st_size, "") if is_interim else Written.of(temporary)
        if temporary.is_dir():
            stamp.file_counts[name] = len(os.listdir(temporary))

    def _is_in_place(self, path: Path, stamp: Stamp) -> bool:
        """A file that would only be written again keeps its time, for backups and for make."""
        name, old = self.work.relative(path), self.stamps.find(self.task.stage, self.task.name)
        if name not in stamp.outputs or (old and old.outputs.get(name, stamp.outputs[name]) != stamp.outputs[name]):
            return False
        return path.is_file() and not path.is_symlink() and Written.of(path) == stamp.outputs[name]

    def _void(self, stamp_path: Path) -> None:
        if old := self.stamps.find(self.task.stage, self.task.name):
            self._draft(msgspec.structs.replace(old, version=INTERRUPTED)).replace(stamp_path)

    def _draft(self, stamp: Stamp) -> Path:
        """In the lease's folder, so that it cannot be put in place once the lease is revoked."""
        self._temporaries.append(draft := self._lease.new_file(".tmp"))
        draft.write_bytes(msgspec.json.encode(stamp))
        return draft


def peak_megabytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak >> (20 if sys.platform == "darwin" else 10)
