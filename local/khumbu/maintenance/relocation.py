"""What a move of the corpus or the work directory needs, beyond writing the current manifests again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from khumbu.engine.cleanup import all_results, keep_edits, may_be_edited
from khumbu.engine.sections import SECTIONS
from khumbu.engine.stamps import Stamps, Written
from khumbu.engine.work_dir import WorkDir, is_manifest, place_of
from khumbu.storage import jsonl
from khumbu.storage.atomic import replacing, write_atomically

_PATH_KEYS = ("source", "storage_path", "audio_filepath")
_NEMO = "manifest.json"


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
            manifests += [file for file in stamp.outputs if (work.root / file / _NEMO).is_file()]
            for line in keep_edits(work, stamp) if moves and manifests else ():
                print(f"{stage}: {line}")
            for file in manifests if moves else ():
                path = work.root / file
                _repair(path / _NEMO if path.is_dir() else path, moves)
                stamp.outputs[file] = Written.of(path)
                stamp.work_dir = str(work.root)
                stamp.facts.pop(SECTIONS, None)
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


def _repair(path: Path, moves: Mapping[str, str]) -> None:
    with replacing(path) as temporary:
        if path.suffix == ".gz":
            jsonl.write(temporary, (_repaired(record, moves) for record in jsonl.read(path, dict[str, Any])))
            return
        with path.open("rb") as old, temporary.open("wb") as new:
            new.writelines(jsonl.encode(_repaired(msgspec.json.decode(line), moves)) + b"\n" for line in old)


def places_with_old_paths(
    work: WorkDir, stamps: Stamps, moves: Mapping[str, str], current: set[tuple[str, str]]
) -> list[str]:
    """The folders with a table that was not written again, and that names a place from before the move."""
    moves = {old: new for old, new in moves.items() if old != new}

    def is_old(file: str) -> bool:
        if is_manifest(file) or not may_be_edited(file) or not (work.root / file).is_file():
            return False
        with (work.root / file).open(encoding="utf-8", errors="replace") as lines:
            return any(old in line and new not in line for line in lines for old, new in moves.items())

    left = (stamp for stage, name, stamp in all_results(stamps) if moves and (stage, name) not in current)
    files = (file for stamp in left for file in stamp.outputs if file.startswith("data/"))
    return sorted({str(place_of(file)) for file in files if is_old(file)})
