"""Removing results that nothing points to any more. Only files that a stamp named are ever removed."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from khumbu.engine.lease import remove
from khumbu.engine.result_cache import ResultCache
from khumbu.engine.stamps import DAMAGED, INTERRUPTED, Stamp, Stamps, Written
from khumbu.engine.task import Task
from khumbu.engine.work_dir import WorkDir, is_manifest, is_table_of_rejects
from khumbu.errors import UserError
from khumbu.storage import jsonl
from khumbu.storage.atomic import replacing, write_atomically

_WHERE_IT_BELONGS = (
    "A lasting change belongs in the corpus's own files, in --text-rules, or for leaving out, in --exclude-ids."
)


def may_be_edited(relative: str) -> bool:
    """Manifests, tables and other text, as against arrays, models and audio."""
    is_binary = relative.endswith((".lca", ".h5", ".ark", ".npy", ".npz", ".pt", ".model", ".onnx", ".flac", ".wav"))
    return relative.startswith(("data/", "exp/")) and not is_binary and not is_table_of_rejects(relative)


def keep_edits(state: WorkDir, stamp: Stamp) -> Iterator[str]:
    """Copies aside each output that someone has corrected by hand, and gives a line for the user about it."""
    for name in filter(may_be_edited, stamp.outputs if stamp.version != INTERRUPTED else ()):
        path = state.root / name
        if (
            path.is_file()
            and not path.is_symlink()
            and (found := Written.of(path)).size
            and found != stamp.outputs[name]
        ):
            if not (copy := state.edited(name, found.checksum)).exists():
                with replacing(copy) as temporary:
                    shutil.copyfile(path, temporary)
            yield f"{name} is not as khumbu wrote it, and is kept as {copy}. {_WHERE_IT_BELONGS}"


class _Retired(msgspec.Struct):
    format: int = 1
    groups: dict[str, str] = {}  # a file -> the folder of the stamp that named it


class Cleanup:
    """Of one stage, under its lock. `say` tells the user of hand edits that were kept."""

    def __init__(self, state: WorkDir, stamps: Stamps, stage: str, say: Callable[[str], None] = print) -> None:
        self._state, self._stamps, self._stage, self._say = state, stamps, stage, say
        self.result_cache = ResultCache(state, stamps, stage)

    def make_way(self, tasks: list[Task]) -> None:
        """Before these tasks' stamps are replaced."""
        for task in tasks:
            self.result_cache.put(task.name, task.choice)
        self.retire(self._stamped(task.name for task in tasks))

    def retire(self, results: Iterable[tuple[str, Stamp]]) -> None:
        """Their files go at the next sweep that finds them unused."""
        files: dict[str, str] = {}
        for name, stamp in results:
            for line in keep_edits(self._state, stamp):
                self._say(f"{self._stage}: {line}")
            files |= dict.fromkeys((*stamp.outputs, *stamp.links), name.rpartition("/")[0])
        if files:
            self._write_retired(self.retired() | files)

    def discard(self, names: list[str]) -> None:
        self.retire(self._stamped(names))
        for name in names:
            self._stamps.path(self._stage, name).unlink(missing_ok=True)
        if names:
            self._stamps.forget()

    def discard_former_shards(self, tasks: list[Task]) -> None:
        current, former = {task.name for task in tasks}, []
        for group, choice in sorted({task.group: task.choice for task in tasks if task.is_shard}.items()):
            for name in self._stamps.names(self._stage, group):
                if name not in current:
                    self.result_cache.put(name, choice)
                    former.append(name)
        self.discard(former)

    def sweep(self) -> None:
        """Remove the retired files, but for those that a manifest of any stage still points into."""
        if not (retired := self.retired()):
            return
        live = {file for _, stamp in self._stamped(self._stamps.names(self._stage)) for file in stamp.outputs}
        results = [stamp for _, _, stamp in all_results(self._stamps)]
        live.update(file for stamp in results for file in stamp.links)  # a link may take another task's file's place
        if retired.keys() - live:
            live |= self.result_cache.files_in_place()
        used = {file for stamp in results for file in stamp.uses}
        used |= _named_in_manifests(self._state, results, retired.keys() - live)
        for file in retired.keys() - live - used:
            remove(self._state.root / file)
        self._write_retired({file: retired[file] for file in sorted(retired.keys() & used - live)})

    def _stamped(self, names: Iterable[str]) -> list[tuple[str, Stamp]]:
        return [(name, stamp) for name in names if (stamp := self._stamps.find(self._stage, name))]

    def retired(self) -> dict[str, str]:
        try:
            return msgspec.json.decode(self._state.retired(self._stage).read_bytes(), type=_Retired).groups
        except (FileNotFoundError, msgspec.DecodeError):
            return {}

    def _write_retired(self, groups: dict[str, str]) -> None:
        if groups:
            write_atomically(self._state.retired(self._stage), msgspec.json.encode(_Retired(groups=groups)))
        else:
            self._state.retired(self._stage).unlink(missing_ok=True)


def all_results(stamps: Stamps, stages: Iterable[str] = ()) -> list[tuple[str, str, Stamp]]:
    """(stage, name, stamp) of all but the shards. By default it takes every stage that has run here."""
    names = ((stage, name) for stage in stages or stamps.stages() for name in stamps.names(stage, shards=False))
    return [(stage, name, stamp) for stage, name in names if (stamp := stamps.find(stage, name))]


def withdraw_everywhere(state: WorkDir, stamps: Stamps, groups: tuple[str, ...], say: Callable[[str], None]) -> None:
    """Remove what any stage has put in data/ for these groups of tasks, but for its shards.

    It needs the lock of a stage that all those stages read.
    """
    found: dict[str, list[str]] = {}
    for stage, name, stamp in all_results(stamps):
        if any(f"/{group}/" in f"/{name}/" for group in groups) and any(f.startswith("data/") for f in stamp.outputs):
            found.setdefault(stage, []).append(name)
    folders: set[Path] = set()
    for stage, names in found.items():
        folders |= {(state.root / file).parent for name in names for file in stamps.get(stage, name).outputs}
        Cleanup(state, stamps, stage, say).discard(names)
    for stage in found:
        Cleanup(state, stamps, stage, say).sweep()
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
    for link in (state.root / file for _, _, stamp in all_results(stamps) for file in stamp.links):
        if found and link.is_symlink() and not link.exists():
            link.unlink()


def _named_in_manifests(state: WorkDir, results: list[Stamp], files: set[str]) -> set[str]:
    """Converted files are too many for stamps to list as used, so when one retires the manifests are searched."""
    folder = state.relative(state.converted)
    wanted = {file for file in files if file.startswith(f"{folder}/")}
    mention = re.compile(f'{re.escape(folder)}/[^"]+'.encode())
    found: set[str] = set()
    for name in (name for stamp in results for name in stamp.outputs if wanted and is_manifest(name)):
        with suppress(UserError, FileNotFoundError):  # a damaged manifest points to nothing
            for line in jsonl.read_lines(state.root / name):
                found |= wanted.intersection(map(bytes.decode, mention.findall(line)))
    return found


def mark_for_redo(state: WorkDir, stamps: Stamps, stage: str, name: str) -> None:
    ResultCache(state, stamps, stage).drop(name, stamps.get(stage, name))
    stamp = msgspec.structs.replace(stamps.get(stage, name), version=DAMAGED)
    write_atomically(stamps.path(stage, name), msgspec.json.encode(stamp))
