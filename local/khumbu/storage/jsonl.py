"""Gzipped JSON lines, streamed. The same lines always give the same bytes."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any, Self, TypeVar

import msgspec

from khumbu.errors import UserError

T = TypeVar("T")

encode = msgspec.json.Encoder().encode
_MEMBER_BYTES = 1 << 20
_GZIP = 31  # zlib's code for a gzip wrapper


@cache
def _zlib() -> Any:
    """ISA-L is several times faster than zlib, but an environment without it still works."""
    library: ModuleType
    try:
        from isal import isal_zlib as library
    except ImportError:
        import zlib as library
    return library


def compress(lines: list[bytes]) -> bytes:
    """One gzip member. Members that are joined end to end make a gzip file."""
    member: bytes = _zlib().compress(b"\n".join([*lines, b""]), 2, _GZIP)
    return member


def decompress(member: bytes, source: object) -> list[bytes]:
    try:
        data: bytes = _zlib().decompress(member, _GZIP)
    except _zlib().error as error:
        raise _damaged(source, error) from None
    return data.split(b"\n")[:-1]


def read_lines(path: Path) -> Iterator[bytes]:
    tail, inflater = b"", None
    with path.open("rb") as file:
        while data := file.read(1 << 16):
            while data:
                inflater = inflater or _zlib().decompressobj(_GZIP)
                try:
                    *lines, tail = (tail + inflater.decompress(data)).split(b"\n")
                except _zlib().error as error:
                    raise _damaged(path, error) from None
                yield from lines
                data, inflater = (inflater.unused_data, None) if inflater.eof else (b"", inflater)
    if tail or inflater:
        raise _damaged(path, "it ends too soon")


def read(path: Path, kind: type[T]) -> Iterator[T]:
    return decode_lines(read_lines(path), kind, path)


def decode_lines(lines: Iterable[bytes], kind: type[T], source: object) -> Iterator[T]:
    try:
        yield from map(msgspec.json.Decoder(kind).decode, lines)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _damaged(source, error) from None


def _damaged(source: object, cause: object) -> UserError:
    return UserError(f"{source} is damaged ({cause}). Delete it and rerun the stage that wrote it.")


class Writer:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._lines: list[bytes] = []
        self._held = 0

    def write(self, item: object) -> None:
        self.write_line(encode(item))

    def write_line(self, line: bytes) -> None:
        self._lines.append(line)
        self._held += len(line)
        if self._held >= _MEMBER_BYTES:
            self._flush()

    def _flush(self) -> None:
        self._file.write(compress(self._lines))
        self._lines, self._held = [], 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._file:
            if error is None and (self._lines or not self._file.tell()):
                self._flush()


def write(path: Path, items: Iterable[object]) -> None:
    with Writer(path) as writer:
        for item in items:
            writer.write(item)
