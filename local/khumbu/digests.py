"""Short, stable digests. They are stored in stamps, so changing one redoes users' work."""

import hashlib
from pathlib import Path

import msgspec

_HEX_DIGITS = 16


class Digest:
    """A digest of JSON-like values, taken one at a time."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, value: object) -> None:
        self._hash.update(msgspec.json.encode(value, order="deterministic") + b"\n")

    def hex(self) -> str:
        return self._hash.hexdigest()[:_HEX_DIGITS]


def digest(value: object) -> str:
    result = Digest()
    result.add(value)
    return result.hex()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_HEX_DIGITS]


def file_state(path: Path) -> str:
    """A digest of a file's name, size and time, for one that is too big to read at every run."""
    status = path.stat()
    return digest([bytes(path), status.st_size, status.st_mtime_ns])


def path_state(path: Path) -> str:
    """The same for a file, or all the files of a folder, wherever it lies. It may be missing."""
    files = [file for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.is_file()]
    states = [(bytes(file.relative_to(path)), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return f"{path.name} ({digest(states)[:8]})"


def rank(key: str, seed: int = 0) -> int:
    """A pseudo-random 64-bit number that depends on the key and the seed alone."""
    data = f"{seed}:{key}".encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())
