"""CSV, TSV and pipe-separated tables, as people really save them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from khumbu.corpora.corpus import is_audio
from khumbu.corpora.custom.columns import Columns, RowMaker, describe_columns, recognise, require_named
from khumbu.corpora.custom.locating import Ambiguous, Locator
from khumbu.corpora.custom.rows import Row, faulty
from khumbu.errors import UserError
from khumbu.settings.schema import Settings
from khumbu.storage.text_files import MAX_LINE_CHARACTERS, TextFiles

_SEPARATORS = {"\t": "tabs", "|": "pipes", ";": "semicolons", ",": "commas"}
_LINES_TO_FIND_A_HEADER = 50


@dataclass(frozen=True)
class _Layout:
    separator: str
    names: list[str]
    columns: Columns
    skip: int  # the lines before the first row
    has_header: bool


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return []


class Table:
    def __init__(self, folder: Path, name: str, settings: Settings, texts: TextFiles, locator: Locator) -> None:
        self.name, self._path = name, folder / name
        self._settings, self._texts, self._locator = settings, texts, locator
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        with closing(texts.lines(self._path)) as lines:
            head = list(itertools.islice(lines, _LINES_TO_FIND_A_HEADER))
        self._layout = self._with_header(head) or self._without_header(head)

    @property
    def is_recognised(self) -> bool:
        return self._layout is not None

    @property
    def names_its_text(self) -> bool:
        return bool(self._layout and self._layout.has_header and "text" in self._layout.columns)

    def describe(self) -> str:
        assert self._layout
        fields = describe_columns(
            self._layout.columns, self._layout.names, "" if self._layout.has_header else "column "
        )
        return f"a table with {_SEPARATORS.get(self._layout.separator, 'spaces')}: {fields}"

    def _is_audio(self, cell: str) -> bool:
        try:
            return bool(cell and len(cell) < 1000 and self._locator.find(cell, self.name))
        except Ambiguous:
            return True

    def _with_header(self, head: list[str]) -> _Layout | None:
        """The line and separator that give the most known columns; the first such line, past any title."""
        best: _Layout | None = None
        for (number, line), separator in itertools.product(enumerate(head), _SEPARATORS):
            names = _cells(line, separator)
            while names and not names[-1]:
                names.pop()
            columns = recognise(names, self._settings)
            if "path" not in columns or is_audio(columns["path"]) or self._is_audio(columns["path"]):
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
        for separator in (*_SEPARATORS, " "):
            split = (line.split(maxsplit=1) if separator == " " else _cells(line, separator) for line in head)
            rows = [(number, cells) for number, cells in enumerate(split) if len(cells) > 1]
            # Numbers in front of paths are an index, even where files are named by number.
            place = int(separator != " " and any(is_audio(cells[1]) and not is_audio(cells[0]) for _, cells in rows))
            if found := [(number, cells) for number, cells in rows if self._is_audio(cells[place])]:
                names = [str(number + 1) for number in range(min(len(cells) for _, cells in found))]
                columns = _columns_by_content([cells for _, cells in found], names, place)
                # What has the form of a row before the first good one is a row too: its file is missing.
                like_rows = (n for n, cells in rows if len(cells) >= len(names) and re.search(r"\d|\.\w", cells[place]))
                first = min(found[0][0], next(like_rows, len(head)))
                first += _cells(head[first], separator)[-2:] == [
                    str(len(names) - 3),
                    str(len(names) - 2),
                ]  # pandas' own
                return _Layout(separator, names, columns | recognise(names, self._settings), first, has_header=False)
        return None

    def rows(self) -> Iterator[Row]:
        layout = self._layout
        assert layout
        require_named(layout.columns, layout.names, self._settings, str(self._path))
        make_row = RowMaker(self.name, self._settings, self._locator, decimal_comma=layout.separator != ",")
        width, text_is_last = len(layout.names), layout.names[-1] == layout.columns.get("text")
        for number, cells in self._records(layout):
            while len(cells) > width and not cells[-1].strip():
                cells.pop()
            stripped = [cell.strip() for cell in cells]
            is_comment = bool(stripped and re.match(r"#(#|\s|$)", stripped[0]))
            if not any(stripped) or stripped == layout.names or is_comment:
                continue
            source = f"{self.name}:{number}"
            if len(cells) > width and text_is_last:
                cells[width - 1 :] = [layout.separator.join(cells[width - 1 :])]
            record = dict(reversed(list(zip(layout.names, cells, strict=False))))
            if len(cells) > width:
                fault = f"{len(cells)} cells, not {width}; quote text that holds {_SEPARATORS[layout.separator]}"
                yield faulty(record[layout.columns["path"]], source, fault, make_row.set)
            else:
                yield make_row(record, layout.columns, source)

    def _records(self, layout: _Layout) -> Iterator[tuple[int, list[str]]]:
        if layout.separator == " " or not self._quotes_are_syntax(layout):
            lines = itertools.islice(enumerate(self._texts.lines(self._path), 1), layout.skip, None)
            if layout.separator == " ":
                return ((number, line.split(maxsplit=1)) for number, line in lines)
            return ((number, line.rstrip("\n").split(layout.separator)) for number, line in lines)
        return self._quoted_records(layout)

    def _quotes_are_syntax(self, layout: _Layout) -> bool:
        """They are if the whole file reads that way. With tabs or pipes they may be plain text instead."""
        try:
            for _ in () if layout.separator in ",;" else self._quoted_records(layout):
                pass
        except UserError:
            return False
        return True

    def _quoted_records(self, layout: _Layout) -> Iterator[tuple[int, list[str]]]:
        lines = _ready_for_csv(itertools.islice(self._texts.lines(self._path), layout.skip, None), layout.separator)
        reader = csv.reader(lines, delimiter=layout.separator, strict=True)
        number = layout.skip + 1
        try:
            for cells in reader:
                later_lines = (line for cell in cells if "\n" in cell for line in cell.split("\n")[1:])
                if any(self._looks_like_a_row(line, layout) for line in later_lines):
                    raise csv.Error("a quote that is not closed swallows the next rows")
                yield number, cells
                number = layout.skip + reader.line_num + 1
        except csv.Error as error:
            raise UserError(
                f'{self._path}:{number}: faulty quoting ({error}). Quote the whole cell, and double each " in it.'
            ) from None

    @staticmethod
    def _looks_like_a_row(line: str, layout: _Layout) -> bool:
        cells = line.split(layout.separator)
        return len(cells) > 1 and (layout.separator in "\t|" or any(is_audio(cell.strip()) for cell in cells))


def _columns_by_content(rows: list[list[str]], names: list[str], path: int) -> Columns:
    """The text is the first column with about the most letters; two rising times side by side are a span."""
    columns = {"path": names[path]}
    letters = {
        name: sum(map(str.isalpha, "".join(row[i] for row in rows))) for i, name in enumerate(names) if i != path
    }
    if most := max(letters.values()):
        columns["text"] = next(name for name, count in letters.items() if count >= 0.8 * most)
    for i in range(path + 1, len(names) - 1):
        with suppress(ValueError):
            if any("." in row[i + 1] for row in rows) and all(float(row[i]) < float(row[i + 1]) for row in rows):
                return columns | {"start": names[i], "end": names[i + 1]}
    return columns


def _ready_for_csv(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Drops the spaces that people type around quoted cells, which would make the quotes text."""
    edge = re.escape(separator)
    padded = re.compile(rf'(^|{edge}) *("(?:[^"]|"")*") *(?={edge}|$)')
    return (padded.sub(r"\1\2", line) if ' "' in line or '" ' in line else line for line in lines)
