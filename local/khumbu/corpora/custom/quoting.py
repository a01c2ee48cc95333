"""A table's lines as cells. With commas and semicolons, quotes are CSV's. With tabs and pipes they may be text."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

from khumbu.corpora.custom.headerless import are_alike
from khumbu.corpora.files import is_audio
from khumbu.errors import UserError

_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_ENOUGH_TO_BE_A_RULE = 3

Records = Iterator[tuple[int, list[str]]]
Lines = Callable[[], Iterator[tuple[int, str]]]


def cells_of_line(line: str, separator: str) -> list[str]:
    """For a first look, before the whole file has told how it quotes."""
    raw = line.rstrip("\n").split(separator)
    if separator in ",;" or '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader(_ready_for_csv([line], separator), delimiter=separator, strict=separator in "\t|"))
            halves = (cell.split(separator, 1) for cell in cells if separator in cell)
            return raw if separator in "\t|" and any(are_alike(*pair) for pair in halves) else cells
    return raw


class Splitter:
    """`text` is the place of the text among the `width` cells of a row. `quotes` is --table-quotes."""

    def __init__(
        self, path: Path, lines: Lines, separator: str, width: int, text: int | None, quotes: str | None
    ) -> None:
        self._path, self._lines, self._separator = path, lines, separator
        self._width, self._text, self._quotes = width, text, quotes

    def records(self) -> Records:
        if self._separator == " ":
            return ((number, line.split(maxsplit=1)) for number, line in self._lines())
        if self._quotes == "text":
            return self._split()
        if self._separator in "\t|" and not self._quotes and not any('"' in line for _, line in self._lines()):
            return self._split()
        if self._separator in ",;" or self._quotes == "csv" or self._has_quoted_separators():
            return self._parsed()
        return self._unquoted(self._bare_quotes_are_csv())

    def _split(self) -> Records:
        return ((number, line.rstrip("\n").split(self._separator)) for number, line in self._lines())

    def _has_quoted_separators(self) -> bool:
        """They are quoted if the whole file reads that way, and such rows then have all their cells."""
        with suppress(UserError):
            own = {len(cells) for _, cells in self._parsed() if any(self._separator in c or "\n" in c for c in cells)}
            return own == {self._width}
        return False

    def _unquoted(self, bare_quotes_are_csv: bool) -> Records:
        """Cell by cell, since Common Voice escapes some sentences and not others."""
        for number, cells in self._split():
            for place, cell in enumerate(cells):
                found = _QUOTED.fullmatch(cell.strip()) if '"' in cell else None
                if found and ('""' in found[1] or bare_quotes_are_csv or place != self._text):
                    cells[place] = found[1].replace('""', '"')
            yield number, cells

    def _bare_quotes_are_csv(self) -> bool:
        """Whether those around a text that has none inside, as in `"Come in."`, are no part of it."""
        seen, first = Counter[str](), 0
        for number, cells in self._split() if self._text is not None else ():
            for place, cell in enumerate(map(str.strip, cells)):
                found = _QUOTED.fullmatch(cell)
                if place != self._text:
                    seen["names"] += bool(found) and is_audio(cell.strip('"'))
                elif cell:
                    kind = ("escaped" if '""' in found[1] else "bare") if found else "raw" if '"' in cell else "plain"
                    seen.update([kind, *(kind + mark for mark in ",;" if mark in cell)])
                    first = first or (number if kind == "bare" else 0)
        if not seen["bare"] or seen["raw"] or seen["names"]:
            return not seen["raw"]
        # A program quotes either every text, or as Excel does, just those with a comma.
        if seen["plain"] and not any(seen[f"bare{m}"] == seen["bare"] and not seen[f"plain{m}"] for m in ",;"):
            return False
        if seen["escaped"] or seen["bare"] >= _ENOUGH_TO_BE_A_RULE:
            return True
        raise UserError(
            f"{self._path}:{first}: the quotes around the text may be part of it, or the table's own. "
            "Give --table-quotes text, or --table-quotes csv."
        )

    def _parsed(self) -> Records:
        lines = self._lines()
        first, line = next(lines, (1, ""))
        all_lines = itertools.chain([line], map(itemgetter(1), lines))
        reader = csv.reader(_ready_for_csv(all_lines, self._separator), delimiter=self._separator, strict=True)
        number = first
        try:
            for cells in reader:
                spanned = (line for cell in cells if "\n" in cell for line in cell.split("\n"))
                if first + reader.line_num > number + 1 and any(map(self._looks_like_a_row, spanned)):
                    raise csv.Error("a quote that is not closed swallows the next rows")
                yield number, cells
                number = first + reader.line_num
        except csv.Error as error:
            raise UserError(
                f'{self._path}:{number}: faulty quoting ({error}). Quote the whole cell, and double each " in it; '
                "or if all quotes are part of the text, give --table-quotes text."
            ) from None

    def _looks_like_a_row(self, line: str) -> bool:
        cells = line.split(self._separator)
        return len(cells) > 1 and (self._separator in "\t|" or any(is_audio(cell.strip()) for cell in cells))


def _ready_for_csv(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Drops the spaces that people type around quoted cells, which would make the quotes text."""
    edge = re.escape(separator)
    cell = re.compile(rf' *("(?:[^"]++|"")*+") *(?={edge}|\n?\Z)|([^{edge}]*)')
    inside = False  # a quoted cell of several lines
    for line in lines:
        if '"' not in line:
            yield line
            continue
        if not inside and (' "' in line or '" ' in line):
            cells, at = [], 0
            while at <= len(line) and (found := cell.match(line, at)):
                if found[2] and found[2].startswith('"'):
                    cells.append(line[at:])
                    break
                cells.append(found[1] or found[2])
                at = found.end() + 1
                if line[at - 1 : at] == "\n":
                    cells[-1], at = cells[-1] + "\n", at + 1
            line = separator.join(cells)
        inside ^= line.count('"') % 2 == 1 and (inside or bool(re.search(rf'(^|{edge})"', line)))
        yield line
