"""Text files as people save them: any line end, and any encoding that chardet knows."""

import gzip
import io
import itertools
import zlib
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from khumbu.errors import UserError

MAX_LINE_CHARACTERS = 16 << 20
_LINES_TO_TELL_BY = 1000


class TextFiles:
    """`legacy_encoding` is for files that are not Unicode, in place of chardet's answer."""

    def __init__(self, legacy_encoding: str | None = None) -> None:
        self._legacy_encoding = legacy_encoding
        self.detected: dict[Path, str] = {}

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
            with io.TextIOWrapper(_open_bytes(path), encoding := self.encoding(path)) as file:
                yield file
        except UnicodeError as error:
            raise UserError(
                f"{path} is not valid {encoding} ({getattr(error, 'reason', error)}). "
                "Save it as UTF-8, or name its encoding with --text-encoding."
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"{path} is cut short or damaged: {error}") from None

    def encoding(self, path: Path) -> str:
        with _open_bytes(path) as file:  # plain lines tell nothing, and a long table's first accent may come late
            lines = (line for line in iter(lambda: file.readline(4096), b"") if not line.isascii() or b"\0" in line)
            telling = b"".join(itertools.islice(lines, _LINES_TO_TELL_BY))
        if not telling:  # as for settings.yaml, which every process reads
            return "ascii"
        import chardet

        found = (chardet.detect(telling, encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"] or "utf-8").lower()
        if found.startswith(("utf-8", "utf-16", "utf-32")):
            return found
        return self._legacy_encoding or self.detected.setdefault(path, found)

    def notices(self) -> list[str]:
        firsts = {encoding: path for path, encoding in reversed(self.detected.items())}
        return [
            f"{firsts[encoding].name}{f' and {count - 1:,} more' * (count > 1)}: read as {encoding}; "
            "--text-encoding overrides that"
            for encoding, count in Counter(self.detected.values()).items()
        ]


def _open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb")
