"""CSV, TSV and pipe-separated tables, as people really save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from khumbu.corpora.custom.columns import NO_COLUMN, Columns, describe_columns, recognise, require_named
from khumbu.corpora.custom.headerless import are_alike, columns_by_content
from khumbu.corpora.custom.locating import Ambiguous
from khumbu.corpora.custom.other_columns import SAMPLE_ROWS, settled
from khumbu.corpora.custom.quoting import Records, Splitter, cells_of_line
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.records import RowMaker
from khumbu.corpora.custom.rows import Row, faulty
from khumbu.corpora.files import is_audio
from khumbu.errors import UserError
from khumbu.storage.text_files import MAX_LINE_CHARACTERS

_SEPARATORS = {"\t": "tabs", "|": "pipes", ";": "semicolons", ",": "commas"}
_LINES_TO_FIND_A_HEADER = 50


@dataclass
class _Layout:
    separator: str
    names: list[str]
    columns: Columns
    skip: int  # the lines before the first row
    has_header: bool
    maybe_text: list[str] = field(default_factory=list)  # columns, if nothing tells which of them it is


def _cells(line: str, separator: str) -> list[str]:
    cells = line.split(maxsplit=1) if separator == " " else [cell.strip() for cell in cells_of_line(line, separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


class Sheet(NamedTuple):
    title: str
    set: str | None
    lines: Callable[[], Generator[str, None, None]]  # of CSV


class Table:
    def __init__(self, reading: Reading, name: str, sheet: Sheet | None = None) -> None:
        self.name, self._path, self._reading, self._options = name, reading.folder / name, reading, reading.options
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        self._sheet, self._lines = sheet, sheet.lines if sheet else partial(reading.texts.lines, self._path)
        self._separators = [","] if sheet else list(_SEPARATORS)
        with closing(self._lines()) as lines:
            head = list(itertools.islice(lines, SAMPLE_ROWS))
        self._layout = self._with_header(head[:_LINES_TO_FIND_A_HEADER]) or self._without_header(head)

    @property
    def is_recognised(self) -> bool:
        return self._layout is not None

    @property
    def names_its_text(self) -> bool:
        return bool(self._layout and self._layout.has_header and self._layout.columns.keys() & {"text", "text_path"})

    def describe(self) -> str:
        assert self._layout
        fields = describe_columns(
            self._layout.columns, self._layout.names, "" if self._layout.has_header else "column "
        )
        if self._sheet:
            return f"the sheet {self._sheet.title}: {fields}"
        return f"a table with {_SEPARATORS.get(self._layout.separator, 'spaces')}: {fields}"

    def _is_audio(self, cell: str) -> bool:
        try:
            return bool(cell and len(cell) < 1000 and self._reading.locator.find(cell, self.name))
        except Ambiguous:
            return True

    def _with_header(self, head: list[str]) -> _Layout | None:
        """The line and separator that give the most known columns; the first such line, past any title."""
        best: _Layout | None = None
        for (number, line), separator in itertools.product(enumerate(head), self._separators):
            names = _cells(line, separator)
            columns = recognise(names, self._options)
            # A row whose text is `file` or `audio` is no header.
            if "path" not in columns or any(map(is_audio, names)) or self._is_audio(columns["path"]):
                continue
            if any(self._is_audio(cell) for each in head[: number + 1] for cell in _cells(each, separator)[:1]):
                continue
            if not best or (len(columns), len(names)) > (len(best.columns), len(best.names)):
                best = _Layout(separator, names, columns, number + 1, has_header=True)
        if best and best.columns["path"] == best.columns.get("id"):
            # Ids stand for files only if some do; otherwise this is a table of something else.
            place = best.names.index(best.columns["id"])
            ids = (cells[place] for line in head[best.skip :] if len(cells := _cells(line, best.separator)) > place)
            return best if any(map(self._is_audio, ids)) else None
        return best

    def _without_header(self, head: list[str]) -> _Layout | None:
        """As LJSpeech has it: a column of files or their names; or, as Kaldi's `text`, a name and a space."""
        for separator in (*self._separators, *[" "] * (not self._sheet)):
            rows = [(number, cells) for number, line in enumerate(head) if len(cells := _cells(line, separator)) > 1]
            # Numbers in front of paths are an index, even where files are named by number.
            place = int(separator != " " and _share([is_audio(c[1]) and not is_audio(c[0]) for _, c in rows]) > 0.5)
            if any(self._is_audio(cells[place]) for number, cells in rows if number < _LINES_TO_FIND_A_HEADER):
                found = [(number, cells) for number, cells in rows if self._is_audio(cells[place])]
                names = [str(number + 1) for number in range(_width([head[n] for n, _ in found], separator))]
                joined = [_with_last_joined(cells, len(names), separator) for _, cells in found]
                columns, maybe_text = columns_by_content(joined, names, place)
                named = recognise(names, self._options)
                columns = {
                    what: name
                    for what, name in columns.items()
                    if name not in named.values() and getattr(self._options, f"{what}_column", None) != NO_COLUMN
                }
                # What has the form of a row before the first good one is a row too: its file is missing.
                like_rows = (n for n, cells in rows if len(cells) >= len(names) and re.search(r"\d|\.\w", cells[place]))
                first = min(found[0][0], next(like_rows, len(head)))
                first += _cells(head[first], separator) == ["", *map(str, range(len(names) - 1))]  # pandas' own
                return _Layout(separator, names, columns | named, first, False, maybe_text)
        return None

    def rows(self) -> Iterator[Row]:
        layout = self._layout
        assert layout
        require_named(layout.columns, layout.names, self._options, str(self._path))
        if layout.maybe_text and not self._options.text_column:
            raise UserError(
                f"{self._path} has no header, and its text may be in column {' or '.join(layout.maybe_text)}. "
                f"Give --text-column its number, or {NO_COLUMN} for audio without text."
            )
        records = self._records(layout)
        head = list(itertools.islice(records, SAMPLE_ROWS))
        self._require_names_for_all_cells(layout, [cells for _, cells in head])
        sample = [_record(layout, cells) for _, cells in head if len(cells) <= len(layout.names)]
        layout.columns = settled(layout.columns, sample, self._reading, self.name)
        make_row = RowMaker(self.name, self._reading, decimal_comma=layout.separator != ",")
        make_row.set = (self._sheet and self._sheet.set) or make_row.set
        width, text_is_last = len(layout.names), layout.names[-1] == layout.columns.get("text")
        for number, cells in itertools.chain(head, records):
            source = f"{self.name}{f', {self._sheet.title}' if self._sheet else ''}:{number}"
            if len(cells) > width and text_is_last:
                cells[width - 1 :] = _as_one_text(cells[width - 1 :], layout)
            if len(cells) > width:
                fault = f"{len(cells)} cells, not {width}; quote text that holds {_SEPARATORS[layout.separator]}"
                yield faulty(_record(layout, cells)[layout.columns["path"]], source, fault, make_row.set)
            else:
                yield make_row(_record(layout, cells), layout.columns, source)

    def _records(self, layout: _Layout) -> Records:
        def lines() -> Iterator[tuple[int, str]]:
            return itertools.islice(enumerate(self._lines(), 1), layout.skip, None)

        width, path = len(layout.names), layout.names.index(layout.columns["path"])
        text = layout.names.index(layout.columns["text"]) if "text" in layout.columns else None
        for number, cells in Splitter(
            self._path, lines, layout.separator, width, text, self._options.table_quotes
        ).records():
            while len(cells) > width and not cells[-1].strip():
                cells.pop()
            stripped = [cell.strip() for cell in cells]
            is_remark = (
                stripped and re.match(r"#(#|\s|$)", stripped[0]) and not any(map(self._is_audio, stripped[path:][:1]))
            )
            if any(stripped) and stripped != layout.names and not is_remark:
                yield number, cells

    def _require_names_for_all_cells(self, layout: _Layout, rows: list[list[str]]) -> None:
        """Where every row has the same cells too many, they are columns, and not the separator in a text."""
        width = len(layout.names)
        is_uniform = len(rows) > 1 and len({len(cells) for cells in rows}) == 1 and len(rows[0]) > width
        if is_uniform and not any(cells[width].startswith(" ") and layout.separator in ",;" for cells in rows):
            raise UserError(
                f"{self._path}: its rows have {len(rows[0])} cells, and its header names {width}. Name all."
            )


def _share(answers: list[bool]) -> float:
    return sum(answers) / max(1, len(answers))


def _width(lines: list[str], separator: str) -> int:
    """The usual count of cells. Commas and semicolons may also lie in a text, which shows by the space after them."""
    if separator not in ",;":
        return max((times, count) for count, times in Counter(len(_cells(line, separator)) for line in lines).items())[
            1
        ]
    rows = [cells_of_line(line, separator) for line in lines]
    width = min(len(_cells(line, separator)) for line in lines)
    while width > 2 and all(cells[width - 1].startswith(" ") and not cells[1].startswith(" ") for cells in rows):
        width -= 1
    return width


def _with_last_joined(cells: list[str], width: int, separator: str) -> list[str]:
    is_text = len(cells) > width and separator in ",;"
    return [*cells[: width - 1], f"{separator} ".join(cells[width - 1 :])] if is_text else cells


def _as_one_text(cells: list[str], layout: _Layout) -> list[str]:
    """The last cell and those too many, if they are a text with the separator in it, or with its normalised form."""
    if layout.separator in "\t|" and len(cells) == 2 and are_alike(*cells):
        return cells[:1]
    is_text = layout.separator in ",;" or (layout.separator == "|" and layout.has_header)
    return [layout.separator.join(cells)] if is_text else cells


def _record(layout: _Layout, cells: list[str]) -> dict[str, str]:
    record: dict[str, str] = {}
    for name, cell in zip(layout.names, cells, strict=False):
        record.setdefault(name, cell)
    return record
