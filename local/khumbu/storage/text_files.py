"""Text files as people save them: any line end, UTF-8 or UTF-16, or a legacy encoding worked out."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from khumbu.errors import UserError

MAX_LINE_CHARACTERS = 16 << 20
_BLOCK_BYTES = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WAY_ON = "Save it as UTF-8, or name its encoding with --text-encoding."


class TextFiles:
    """Reads text files, and notes those whose encoding it had to work out.

    `legacy_encoding` is for files that are neither UTF-8 nor UTF-16, in place of a guess.
    """

    def __init__(self, legacy_encoding: str | None = None) -> None:
        self._legacy_encoding = legacy_encoding
        self._guessed: dict[str, dict[Path, str]] = {}  # encoding -> file -> a word as it was read

    def text(self, path: Path, max_bytes: int) -> str:
        if path.stat().st_size > max_bytes:
            raise UserError(f"{path} is larger than the limit of {max_bytes >> 20} MiB for a file of its kind.")
        return "".join(self.lines(path))

    def lines(self, path: Path) -> Generator[str, None, None]:
        """Streamed, each ending in a newline if it had any kind of line end."""
        with self.open(path) as file:
            number = 0
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"{path}:{number}: the line is over the limit of {MAX_LINE_CHARACTERS:,} characters."
                    )
                # Joined files carry byte order marks in the middle, and DOS ended files with Ctrl-Z.
                line = line.replace("\ufeff", "").rstrip("\x1a\0")
                if "\0" in line:
                    raise UserError(f"{path}:{number}: this is not a text file; it holds zero bytes.")
                yield line

    @contextmanager
    def open(self, path: Path) -> Iterator[IO[str]]:
        try:
            encoding = self._encoding(path)
            with io.TextIOWrapper(_open_bytes(path), encoding) as file:
                yield file
        except UnicodeError as error:
            raise UserError(f"{path} is not valid text ({getattr(error, 'reason', error)}). {_WAY_ON}") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"{path} is cut short or damaged: {error}") from None

    def notices(self) -> list[str]:
        notices = []
        for encoding, words in self._guessed.items():
            path, word = next(iter(words.items()))
            others = f" and {len(words) - 1:,} more" if len(words) > 1 else ""
            notices.append(
                f"{path.name}{others}: not UTF-8, so read as {encoding} ({word!r}); --text-encoding overrides that"
            )
        return notices

    def _encoding(self, path: Path) -> str:
        with _open_bytes(path) as file:
            block = file.read(_BLOCK_BYTES)
            if wide := wide_encoding(block):
                return wide
            line, decoder = 1, codecs.getincrementaldecoder("utf-8")()
            while block:
                block += file.readline(_BLOCK_BYTES)  # so that a guess sees whole characters
                try:
                    decoder.decode(block, final=len(block) < _BLOCK_BYTES)
                except UnicodeDecodeError as error:
                    line += block.count(b"\n", 0, error.start)
                    return self._legacy_encoding or self._guess(path, line, block)
                line += block.count(b"\n")
                block = file.read(_BLOCK_BYTES)
        return "utf-8"

    def _guess(self, path: Path, line: int, block: bytes) -> str:
        as_utf8 = block.decode(errors="replace")
        faults = as_utf8.count("\ufffd")
        for encoding, is_plausible in (("GB18030", _reads_as_chinese), ("Windows-1252", _reads_as_western)):
            try:
                text = codecs.getincrementaldecoder(encoding)().decode(block)
            except UnicodeDecodeError:
                continue
            # Mostly valid UTF-8 is a damaged or mixed file, which another encoding would garble.
            mostly_utf8 = len(_NOT_ASCII.findall(as_utf8)) - faults >= (2 * faults if encoding == "GB18030" else 1)
            if is_plausible(text) and not mostly_utf8:
                word = re.search(r"[A-Za-z]{0,8}[^\0-\x7f]\w{0,8}", text)
                self._guessed.setdefault(encoding, {})[path] = word[0] if word else ""
                return encoding
        raise UserError(f"{path}:{line}: the text is not UTF-8, and its encoding cannot be told. {_WAY_ON}")


_NOT_ASCII = re.compile(r"[^\0-\x7f]")


def _reads_as_chinese(text: str) -> bool:
    """Accented letters also decode as GB18030, but to rare characters, or to single ones among letters."""
    characters = _NOT_ASCII.findall(text)
    rare = "".join(characters).encode("gb2312", "replace").count(b"?")
    stray = len(re.findall(r"(?<=[A-Za-z])[^\0-\x7f](?=[\0-\x7f]|$)|(?<![^\0-\x7f])[^\0-\x7f](?=[a-z])", text))
    return rare + stray <= 0.3 * len(characters)


def _reads_as_western(text: str) -> bool:
    """Other alphabets also decode as Windows-1252, but to whole words of accented letters."""
    in_runs = sum(map(len, re.findall(r"[^\0-\x7f]{4,}", text)))
    return in_runs <= 0.1 * len(_NOT_ASCII.findall(text))


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, if that is what a file's first bytes are."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Unmarked UTF-16 shows as the zero halves of its ASCII characters.
    sample = head[:4096].rstrip(b"\0")
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) // 16:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb")
