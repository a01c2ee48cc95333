"""Text files with any line end. They are UTF-8, unless a byte order mark or the user names another encoding."""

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
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_DAMAGED = re.compile("[\ud800-\udfff]")


def is_damaged(text: str) -> bool:
    """Whether it holds bytes that could not be decoded, or half a character from an escape of JSON."""
    return bool(_DAMAGED.search(text))


class TextFiles:
    """`other_encoding` is for files that are not UTF-8. `option` is the one that sets it, if any does."""

    def __init__(self, other_encoding: str | None = None, option: str = "") -> None:
        self._other_encoding, self._option = other_encoding, option

    def text(self, path: Path, max_bytes: int, strict: bool = True) -> str:
        if path.stat().st_size > max_bytes:
            raise UserError(f"{path} is larger than the limit of {max_bytes >> 20} MiB for a file of its kind.")
        return "".join(self.lines(path, strict))

    def lines(self, path: Path, strict: bool = True) -> Generator[str, None, None]:
        """Each ends in a newline if it had any line end. Unless `strict`, the caller must ask `is_damaged`."""
        with self.open(path, strict) as file:
            number = 0
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"{path}:{number}: the line is over the limit of {MAX_LINE_CHARACTERS:,} characters."
                    )
                # Joined files carry byte order marks in the middle, and DOS ended files with Ctrl-Z.
                line = line.replace("\ufeff", "").rstrip("\x1a\0")
                if "\0" in line and strict:
                    raise self.not_text(path, number, "holds zero bytes, so this is no text or is UTF-16")
                yield line

    @contextmanager
    def open(self, path: Path, strict: bool = True) -> Iterator[IO[str]]:
        try:
            encoding = self._encoding(path)
            with io.TextIOWrapper(_open_bytes(path), encoding, "strict" if strict else "surrogateescape") as file:
                yield file
        except UnicodeError:
            with io.TextIOWrapper(_open_bytes(path), encoding, "replace") as file:
                number = next((number for number, line in enumerate(file, 1) if "\ufffd" in line), 1)
            raise self.not_text(path, number, f"is not valid {encoding.removesuffix('-sig').upper()}") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"{path} is cut short or damaged: {error}") from None

    def not_text(self, path: Path, line: int, why: str = "is not valid UTF-8") -> UserError:
        other = f" If the whole file has another encoding, you can name that instead, as in {self._option} cp1252."
        return UserError(
            f"{path}:{line}: the line {why}. Correct it, and save it as UTF-8.{other if self._option else ''}"
        )

    def _encoding(self, path: Path) -> str:
        with _open_bytes(path) as file:
            if marked := next((name for mark, name in _MARKS.items() if file.peek(4).startswith(mark)), None):
                return marked
            # The option must not garble the corpus's UTF-8 files, nor one of them that has a stray byte.
            telling = (line for line in file if not line.isascii() or b"\0" in line) if self._other_encoding else ()
            excess = sum(
                1 if b"\0" in line or line.decode(errors="ignore").encode() != line else -1 for line in telling
            )
            return self._other_encoding if self._other_encoding and excess > 0 else "utf-8"


def _open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb")
