"""CSV, TSV and pipe-separated tables, as people really save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from khumbu.corpora.custom.columns import NO_COLUMN
from khumbu.corpora.custom.headerless import are_alike, columns_by_content, speaker_column
from khumbu.corpora.custom.other_columns import SAMPLE_ROWS, Sample
from khumbu.corpora.custom.quoting import Splitter, cells_of_line
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.records import Record, Records
from khumbu.corpora.files import is_audio
from khumbu.errors import UserError
from khumbu.storage.text_files import MAX_LINE_CHARACTERS

_SEPARATORS = {"\t": "tabs", "|": "pipes", ";": "semicolons", ",": "commas"}
_LINES_TO_FIND_A_HEADER = 50


def _cells(line: str, separator: str) -> list[str]:
    cells = line.split(maxsplit=1) if separator == " " else [cell.strip() for cell in cells_of_line(line, separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


class Sheet(NamedTuple):
    title: str
    titles: list[str]  # of all the sheets of its file
    lines: Callable[..., Generator[str, None, None]]  # of CSV


_REMARK = re.compile(r"#(#|\s|$)")


class Table(Records):
    """It has no columns if none names audio files."""

    def __init__(self, reading: Reading, name: str, sheet: Sheet | None = None, strict: bool = True) -> None:
        """Unless `strict`, the file may well be no table, and then its encoding does not matter."""
        super().__init__(reading, name)
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        self._sheet, self._lines = sheet, sheet.lines if sheet else partial(reading.texts.lines, self.path)
        self._separators, self.where = ([","], f"{name}, {sheet.title}") if sheet else (list(_SEPARATORS), name)
        self.names, self.columns, self._separator = [], {}, ","
        self._skip, self._maybe_text = 0, list[str]()  # the lines before the first row; columns, if none is sure
        with closing(self._lines(strict=strict)) as lines:
            head = list(itertools.islice(lines, SAMPLE_ROWS))
        self.has_header = self._find_header(head[:_LINES_TO_FIND_A_HEADER])
        if not self.has_header:
            self._judge_cells(head)
        self.decimal_comma = self._separator != ","
        self.form = (
            f"the sheet {sheet.title}" if sheet else f"a table with {_SEPARATORS.get(self._separator, 'spaces')}"
        )

    def set_name(self) -> str | None:
        own = self._sheet and self.reading.sets.of_sheet(self.where, self._sheet.title, self._sheet.titles)
        return own or super().set_name()

    def _is_audio(self, cell: str) -> bool:
        return self.reading.locator.names_a_file(cell, self.name)

    def _find_header(self, head: list[str]) -> bool:
        """The line and separator that give the most known columns; the first such line, past any title."""
        for (number, line), separator in itertools.product(enumerate(head), self._separators):
            columns = self.recognise(names := _cells(line, separator))
            # A row whose text is `file` or `audio` is no header.
            if "path" not in columns or any(map(is_audio, names)) or self._is_audio(columns["path"]):
                continue
            if any(self._is_audio(cell) for each in head[: number + 1] for cell in _cells(each, separator)[:1]):
                continue
            if (len(columns), len(names)) > (len(self.columns), len(self.names)):
                self._separator, self.names, self.columns, self._skip = separator, names, columns, number + 1
        if self.columns and self.columns["path"] == self.columns.get("id"):
            # Ids stand for files only if some do; otherwise this is a table of something else.
            place = self.names.index(self.columns["id"])
            ids = (cell for line in head[self._skip :] for cell in _cells(line, self._separator)[place : place + 1])
            self.columns = self.columns if any(map(self._is_audio, ids)) else {}
        return bool(self.columns)

    def _judge_cells(self, head: list[str]) -> None:
        """As LJSpeech has it: a column of files or their names; or, as Kaldi's `text`, a name and a space."""
        for separator in (*self._separators, *([" "] if not self._sheet else [])):
            rows = [(number, cells) for number, line in enumerate(head) if len(cells := _cells(line, separator)) > 1]
            # Numbers in front of paths are an index, even where files are named by number.
            place = int(
                separator != " " and 2 * sum(is_audio(c[1]) and not is_audio(c[0]) for _, c in rows) > len(rows)
            )
            if any(self._is_audio(cells[place]) for number, cells in rows if number < _LINES_TO_FIND_A_HEADER):
                found = [(number, cells) for number, cells in rows if self._is_audio(cells[place])]
                names = [str(number + 1) for number in range(_width([head[n] for n, _ in found], separator))]
                joined = [_with_last_joined(cells, len(names), separator) for _, cells in found]
                (columns, self._maybe_text), named = columns_by_content(joined, names, place), self.recognise(names)
                columns = speaker_column(joined, names, columns | named) | columns
                self.columns = named | {
                    what: name
                    for what, name in columns.items()
                    if name not in named.values() and not getattr(self.options, f"{what}_column", None)
                }
                # What has the form of a row before the first good one is a row too: its file is missing.
                like_rows = (n for n, cells in rows if len(cells) >= len(names) and re.search(r"\d|\.\w", cells[place]))
                first = min(found[0][0], next(like_rows, len(head)))
                first += _cells(head[first], separator) == ["", *map(str, range(len(names) - 1))]  # pandas' own
                self._separator, self.names, self._skip = separator, names, first
                return

    def settle(self, head: list[Record]) -> Sample:
        if self._maybe_text and not self.options.text_column:
            raise UserError(
                f"{self.path} has no header, and its text may be in column {' or '.join(self._maybe_text)}. "
                f"Give --text-column its number, or {NO_COLUMN} for audio without text."
            )
        return super().settle(head)

    def records(self) -> Iterator[Record]:
        head, width = list(itertools.islice(rows := self._split(), SAMPLE_ROWS)), len(self.names)
        # Where every row has the same cells too many, they are columns, and not the separator in a text.
        is_uniform = len(head) > 1 and len({len(cells) for _, cells in head}) == 1 and len(head[0][1]) > width
        if is_uniform and not any(cells[width].startswith(" ") and self._separator in ",;" for _, cells in head):
            raise UserError(
                f"{self.path}: its rows have {len(head[0][1])} cells, and its header names {width}. Name them all."
            )
        for number, cells in itertools.chain(head, rows):
            if len(cells) > width and self.names[-1] == self.columns.get("text"):
                cells[width - 1 :] = self._as_one_text(cells[width - 1 :])
            fault = (
                len(cells) > width
                and f"{len(cells)} cells, not {width}; quote text that holds {_SEPARATORS[self._separator]}"
            )
            record = dict(zip(self.names, cells, strict=False))
            if len(record) < len(cells):  # of two columns with one name, the first counts
                record.update(reversed(list(zip(self.names, cells, strict=False))))
            yield Record(f"{self.where}:{number}", record, fault or "")

    def _split(self) -> Iterator[tuple[int, list[str]]]:
        def lines() -> Iterator[tuple[int, str]]:
            return itertools.islice(enumerate(self._lines(), 1), self._skip, None)

        for number, line in itertools.islice(enumerate(self._lines(), 1), self._skip - self.has_header):
            if re.search(r"\w", line):
                self.reading.unused.add(f"{self.where}:{number}", "lines above a table", line.strip(",\n"))
        width, path = len(self.names), self.names.index(self.columns["path"])
        text = self.names.index(self.columns["text"]) if "text" in self.columns else None
        for number, cells in Splitter(
            self.path, lines, self._separator, width, text, self.options.table_quotes
        ).records():
            while len(cells) > width and not cells[-1].strip():
                cells.pop()
            if not any(stripped := [cell.strip() for cell in cells]):
                continue
            if stripped == self.names or (
                _REMARK.match(stripped[0]) and not any(map(self._is_audio, stripped[path:][:1]))
            ):
                self.reading.unused.add(f"{self.where}:{number}", "remarks and repeated headers", " ".join(cells))
            else:
                yield number, cells

    def _as_one_text(self, cells: list[str]) -> list[str]:
        """The last cell and those too many, if they are a text that holds the separator, or a text and its version."""
        if self._separator in "\t|" and len(cells) == 2 and are_alike(*cells):
            return cells[:1]
        is_text = self._separator in ",;" or (self._separator == "|" and self.has_header)
        return [self._separator.join(cells)] if is_text else cells


def _width(lines: list[str], separator: str) -> int:
    """The usual count of cells. Commas and semicolons may also lie in a text, which shows by the space after them."""
    if separator not in ",;":
        counts = Counter(len(_cells(line, separator)) for line in lines)
        return max(counts, key=lambda count: (counts[count], count))
    rows = [cells_of_line(line, separator) for line in lines]
    width = min(len(_cells(line, separator)) for line in lines)
    while width > 2 and all(cells[width - 1].startswith(" ") and not cells[1].startswith(" ") for cells in rows):
        width -= 1
    return width


def _with_last_joined(cells: list[str], width: int, separator: str) -> list[str]:
    is_text = len(cells) > width and separator in ",;"
    return [*cells[: width - 1], f"{separator} ".join(cells[width - 1 :])] if is_text else cells
