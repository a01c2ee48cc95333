"""Removing results that nothing points to any more. Only files that a stamp named are ever removed."""

import re
from contextlib import suppress

import msgspec

from khumbu.engine.lease import remove
from khumbu.engine.stamps import Stamp, Stamps
from khumbu.engine.task import Task
from khumbu.errors import UserError
from khumbu.paths import StateDir, is_manifest
from khumbu.settings.stages import STAMPED
from khumbu.storage import jsonl
from khumbu.storage.atomic import write_atomically


class _Retired(msgspec.Struct):
    format: int = 1
    groups: dict[str, str] = {}  # a file -> the folder of the stamp that named it


def retire(state: StateDir, stamps: Stamps, stage: str, names: list[str]) -> None:
    """Note these tasks' outputs before their stamps are replaced or removed."""
    files = {
        file: name.rpartition("/")[0]
        for name in names
        if (stamp := stamps.find(stage, name))
        for file in (*stamp.outputs, *stamp.links)
    }
    if files:
        _write_retired(state, stage, _read_retired(state, stage) | files)


def discard(state: StateDir, stamps: Stamps, stage: str, names: list[str]) -> None:
    """Give up these tasks' results. Their files go at the next sweep that finds them unused."""
    retire(state, stamps, stage, names)
    for name in names:
        stamps.path(stage, name).unlink()
    if names:
        stamps.forget()


def discard_former_shards(state: StateDir, stamps: Stamps, stage: str, tasks: list[Task]) -> None:
    current = {task.name for task in tasks}
    groups = {task.group for task in tasks if task.is_shard}
    former = [name for group in sorted(groups) for name in stamps.names(stage, group) if name not in current]
    discard(state, stamps, stage, former)


def sweep(state: StateDir, stamps: Stamps, stage: str) -> None:
    """Remove the stage's retired files, but for those that a manifest of any stage still points into."""
    retired = _read_retired(state, stage)
    if not retired:
        return
    live: set[str] = set()
    for name in {name for group in set(retired.values()) for name in stamps.names(stage, group)}:
        if stamp := stamps.find(stage, name):
            live.update(stamp.outputs, stamp.links)
    results = [
        stamp for other in STAMPED for name in stamps.names(other, shards=False) if (stamp := stamps.find(other, name))
    ]
    live.update(file for stamp in results for file in stamp.links)  # a link may take another task's file's place
    used = {file for stamp in results for file in stamp.uses}
    used |= _named_in_manifests(state, results, retired.keys() - live)
    for file in retired.keys() - live - used:
        remove(state.root / file)
    _write_retired(state, stage, {file: retired[file] for file in sorted(retired.keys() & used - live)})


def _named_in_manifests(state: StateDir, results: list[Stamp], files: set[str]) -> set[str]:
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


def _read_retired(state: StateDir, stage: str) -> dict[str, str]:
    try:
        return msgspec.json.decode(state.retired(stage).read_bytes(), type=_Retired).groups
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def _write_retired(state: StateDir, stage: str, groups: dict[str, str]) -> None:
    if groups:
        write_atomically(state.retired(stage), msgspec.json.encode(_Retired(groups=groups)))
    else:
        state.retired(stage).unlink(missing_ok=True)
