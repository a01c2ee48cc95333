"""What a move of the corpus or the work directory needs, beyond writing the current manifests again."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from khumbu.engine.edits import keep_edits
from khumbu.engine.stamps import Stamps, Written
from khumbu.engine.work_dir import WorkDir, is_manifest
from khumbu.storage import jsonl
from khumbu.storage.atomic import replacing, write_atomically

_PATH_KEYS = ("source", "storage_path")


def moved(path: str, moves: Mapping[str, str]) -> str:
    """The longest old folder decides, since one may lie inside another."""
    for old in sorted(moves, key=len, reverse=True):
        if path == old or path.startswith(f"{old}/"):
            return moves[old] + path[len(old) :]
    return path


def repair_other_manifests(
    work: WorkDir, stamps: Stamps, corpus_moves: Mapping[str, str], current: set[tuple[str, str]]
) -> int:
    """Edit the paths in manifests that the settings in force do not make, such as another layer's, and count them."""
    repaired = 0
    for stage in stamps.stages():
        for name in list(stamps.names(stage, shards=False)):
            stamp = stamps.find(stage, name)
            if stamp is None or (stage, name) in current:
                continue
            moves = {old: new for old, new in {stamp.work_dir: str(work.root), **corpus_moves}.items() if old != new}
            manifests = [file for file in stamp.outputs if is_manifest(file) and (work.root / file).is_file()]
            for line in keep_edits(work, stamp) if moves and manifests else ():
                print(f"{stage}: {line}")
            for file in manifests if moves else ():
                path = work.root / file
                _replace(path, (jsonl.encode(_repaired(record, moves)) for record in jsonl.read(path, dict[str, Any])))
                stamp.outputs[file] = Written.of(path)
                stamp.work_dir = str(work.root)
                repaired += 1
            if moves and manifests:
                write_atomically(stamps.path(stage, name), msgspec.json.encode(stamp))
    return repaired


def _repaired(value: Any, moves: Mapping[str, str]) -> Any:
    """At any depth, so custom fields too."""
    if isinstance(value, dict):
        return {
            key: moved(item, moves) if key in _PATH_KEYS and isinstance(item, str) else _repaired(item, moves)
            for key, item in value.items()
        }
    return [_repaired(item, moves) for item in value] if isinstance(value, list) else value


def _replace(path: Path, lines: Iterator[bytes]) -> None:
    with replacing(path) as temporary, jsonl.Writer(temporary) as writer:
        for line in lines:
            writer.write_line(line)
