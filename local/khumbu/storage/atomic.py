"""Replacing a file so that a reader sees the old one or the new one, never a part."""

import os
from pathlib import Path


def temporary_name(path: Path) -> Path:
    """Beside `path`, so that a rename can finish it; hidden; and without a finished file's extension."""
    return path.with_name(f".{path.name.partition('.')[0][:100]}.{os.urandom(6).hex()}.tmp")


def sync(path: Path) -> None:
    """Also where a network file system first reports a full disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_name(path)
    try:
        temporary.write_bytes(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
