"""Replacing a file so that a reader sees the old one or the new one, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FILES_AT_ONCE = 16


def temporary_name(path: Path) -> Path:
    """Beside `path`, so that a rename can finish it; hidden; and without a finished file's extension."""
    return path.with_name(f".{path.name.partition('.')[0][:100]}.{os.urandom(6).hex()}.tmp")


def sync(path: Path) -> None:
    """A file, or a folder's files. This is also where a network file system first reports a full disk."""
    if path.is_dir():
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:  # a file system commits those that wait together
            files = list(path.iterdir())
            list(threads.map(lambda first: list(map(sync, files[first::_FILES_AT_ONCE])), range(_FILES_AT_ONCE)))
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """The name to write under. It becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_name(path)
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)
