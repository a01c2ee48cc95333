"""Finding other tools' manifests, and the files that they point to."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from khumbu.errors import UserError, did_you_mean
from khumbu.storage.text_files import TextFiles

_NAME = re.compile(r"(?:(.+)_)?cuts_(.+?)(\.[0-9]+)?\.jsonl(?:\.gz)?")


def _named(folder: Path, flag: str = "--fbank-dir") -> list[tuple[Path, re.Match[str]]]:
    if not folder.is_dir():
        raise UserError(f"{flag} {folder} is not a folder.")
    paths = sorted([*folder.iterdir(), *folder.glob("*_split/*")])
    return [(path, found) for path in paths if (found := _NAME.fullmatch(path.name))]


def sets_in(folder: Path) -> list[str]:
    return sorted({found[2] for _, found in _named(folder)})


def manifests_of_set(folder: Path, prefix: str, set_name: str) -> list[Path]:
    """The set's one manifest, or else its numbered pieces. Of several corpora, `prefix` chooses."""
    named = [(path, found) for path, found in _named(folder) if found[2] == set_name]
    named = [pair for pair in named if pair[1][1] == prefix] or named
    if not named:
        raise UserError(
            f"--fbank-dir {folder} has no cuts of the set {set_name}.{did_you_mean(set_name, sets_in(folder))} "
            'Sets are named by --train-sets, --dev-sets and --test-sets, any of which may be "".'
        )
    if len({found[1] for _, found in named}) > 1:
        raise UserError(f"--fbank-dir {folder} has a set {set_name} of several corpora; choose one with --prefix.")
    return [path for path, found in named if not found[3]][:1] or [path for path, _ in named]


def manifests_in(place: Path, flag: str) -> list[Path]:
    """`place` is one manifest, or a folder of them."""
    if place.is_file():
        return [place]
    if not place.is_dir():
        raise UserError(f"{flag} {place} is neither a file nor a folder.")
    if not (found := sorted(path for path in place.glob("*.jsonl*") if path.is_file())):
        raise UserError(f"{flag} {place} holds no .jsonl.gz manifest.")
    return found


def cut_records(manifest: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with the file and line that state it."""
    from khumbu.corpora.custom.json_records import json_records

    for source, record in json_records(manifest.parent, manifest.name, TextFiles()):
        if isinstance(record, str):
            raise UserError(f"{manifest.parent}/{source}: {record}.")
        yield f"{manifest.parent}/{source}", record


@lru_cache(maxsize=4096)
def locate(written: str, manifest: Path) -> str:
    """Such paths start at the recipe, somewhere above the manifest, and the file may since have moved nearer to it."""
    parts = Path(written).parts
    for tail in (os.path.join(*parts[start:]) for start in range(len(parts))):
        for folder in manifest.parents if tail == os.path.join(*parts) else manifest.parents[:1]:
            if os.path.exists(path := os.path.join(folder, tail)):
                return os.path.normpath(path)
    raise UserError(f"{manifest} points to {written}, which is not there, nor beside the manifest or above it.")
