"""Gzipped JSON lines, streamed. The same lines give the same bytes, except rarely in a file's last member."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar

import msgspec
from isal import isal_zlib

from khumbu.errors import UserError
from khumbu.storage.background import Background

T = TypeVar("T")

encode = msgspec.json.Encoder().encode
encode_all = msgspec.json.Encoder().encode_lines
_MEMBER_BYTES = 1 << 18
_MEMBERS_WAITING = 64
_LEVEL = 2
_GZIP = 31  # zlib's code for a gzip wrapper


def as_text(lines: list[bytes]) -> bytes:
    return b"\n".join([*lines, b""])


def compress(data: bytes | bytearray | memoryview) -> bytes:
    """One gzip member. Members that are joined end to end make a gzip file."""
    return isal_zlib.compress(data, _LEVEL, _GZIP)


def decompress(member: bytes, source: object) -> bytes:
    try:
        return isal_zlib.decompress(member, _GZIP)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise _damaged(source, error) from None


def _blocks(path: Path, extent: tuple[int, int] | None = None) -> Iterator[bytes]:
    """The file's text, some whole lines at a time, without the last line's end. `extent` is of whole gzip members."""
    tail, inflater, (start, left) = b"", None, extent or (0, sys.maxsize)
    with path.open("rb") as file:
        file.seek(start)
        while data := file.read(min(left, 1 << 15)):
            left -= len(data)
            while data:
                inflater = inflater or isal_zlib.decompressobj(_GZIP)
                try:
                    lines, end, tail = (tail + inflater.decompress(data)).rpartition(b"\n")
                except isal_zlib.error as error:  # type: ignore[misc]
                    raise _damaged(path, error) from None
                if end:
                    yield lines
                data, inflater = (inflater.unused_data, None) if inflater.eof else (b"", inflater)
    if tail or inflater:
        raise _damaged(path, "it ends too soon")


def read_lines(path: Path, extent: tuple[int, int] | None = None) -> Iterator[bytes]:
    return itertools.chain.from_iterable(block.split(b"\n") for block in _blocks(path, extent))


def read_batches(path: Path, kind: type[T], extent: tuple[int, int] | None = None) -> Iterator[list[T]]:
    return (decode(block, kind, path) for block in _blocks(path, extent))


def read(path: Path, kind: type[T], extent: tuple[int, int] | None = None) -> Iterator[T]:
    return itertools.chain.from_iterable(read_batches(path, kind, extent))


def decode(lines: bytes, kind: type[T], source: object) -> list[T]:
    try:
        return msgspec.json.Decoder(kind).decode_lines(lines)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _damaged(source, error) from None


def _damaged(source: object, cause: object) -> UserError:
    return UserError(f"{source} is damaged ({cause}). Delete it and rerun the stage that wrote it.")


class Writer:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._held, self._background = bytearray(), Background(_MEMBERS_WAITING)
        self.borders: list[int] = []  # once it is closed, the offsets at which `end_section` was called

    def write(self, item: object) -> None:
        self.write_text(encode(item) + b"\n")

    def write_all(self, items: Iterable[object]) -> None:
        self.write_text(encode_all(items))

    def write_line(self, line: bytes) -> None:
        self.write_text(line + b"\n")

    def write_text(self, lines: bytes) -> None:
        """Members have one length, so the file does not show how the lines arrived."""
        text = memoryview(lines)
        while len(self._held) + len(text) >= _MEMBER_BYTES:
            taken = _MEMBER_BYTES - len(self._held)
            self._background.run(partial(self._write_member, self._held + text[:taken] if self._held else text[:taken]))
            self._held, text = bytearray(), text[taken:]
        self._held += text

    def end_section(self) -> None:
        """What follows can be read by itself."""
        self._background.run(partial(self._write_member, self._held))
        self._background.run(lambda: self.borders.append(self._file.tell()))
        self._held = bytearray()

    def _write_member(self, text: bytearray | memoryview) -> None:
        """ISA-L's output can depend on a memory address, unless a member's first bytes are flushed separately."""
        deflater = isal_zlib.compressobj(_LEVEL, isal_zlib.DEFLATED, _GZIP)
        self._file.write(deflater.compress(text[:4]) + deflater.flush(isal_zlib.Z_SYNC_FLUSH))
        self._file.write(deflater.compress(text[4:]) + deflater.flush())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._file:
            self._background.close()
            if error is None and (self._held or not self._file.tell()):
                self._file.write(compress(bytes(self._held)))


def write(path: Path, items: Iterable[object]) -> None:
    with Writer(path) as writer:
        for item in items:
            writer.write(item)


def write_blocks(path: Path, blocks: Iterable[list[bytes] | None]) -> None:
    """Lines that are already encoded, some at a time. None ends a section."""
    with Writer(path) as writer:
        for lines in blocks:
            writer.end_section() if lines is None else writer.write_text(as_text(lines))
