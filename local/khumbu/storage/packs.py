"""Many shards' lines in one file, each readable alone. A pack is also a plain .jsonl.gz file."""

from pathlib import Path
from typing import BinaryIO, TypeVar

from khumbu.storage import jsonl

T = TypeVar("T")
Extent = tuple[int, int]  # offset and length, in bytes


def append(pack: BinaryIO, lines: bytes) -> Extent:
    return pack.tell(), pack.write(jsonl.compress(lines))


def read(pack: Path, extent: Extent, kind: type[T]) -> list[T]:
    with pack.open("rb") as file:
        file.seek(extent[0])
        return jsonl.decode(jsonl.decompress(file.read(extent[1]), pack), kind, pack)
