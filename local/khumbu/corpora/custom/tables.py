"""CSV, TSV and pipe-separated tables, as people really save them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from khumbu.corpora.corpus import is_audio
from khumbu.corpora.custom.columns import Columns, RowMaker, recognise, require_named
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

    def describe(self) -> str:
        assert self._layout
        word = "" if self._layout.has_header else "column "
        fields = ", ".join(f"{field} from {word}{name}" for field, name in self._layout.columns.items())
        return f"a table with {_SEPARATORS[self._layout.separator]}: {fields}"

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
        """As LJSpeech has it: a column of files or their names, and the text in the first column with words."""
        for separator in _SEPARATORS:
            rows = [(number, cells) for number, line in enumerate(head) if len(cells := _cells(line, separator)) > 1]
            for place in (0, 1):
                if not (found := [(number, cells) for number, cells in rows if self._is_audio(cells[place])]):
                    continue
                width = min(len(cells) for _, cells in found)
                names = [str(number) for number in range(1, width + 1)]
                others = [column for column in range(width) if column != place]
                words = [
                    column for column in others if any(re.search(r"\w \w|[^\0-\x7f]", row[column]) for _, row in found)
                ]
                columns = {"path": names[place], "text": names[words[0] if words else others[-1]]}
                # Whatever has the form of a row before the first good one is a row too: its file is missing.
                first = next(
                    number
                    for number, cells in rows
                    if len(cells) >= width and (number >= found[0][0] or re.search(r"\d|\.\w", cells[place]))
                )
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
            is_comment = stripped[:1] and stripped[0].startswith("#") and not any(map(is_audio, stripped))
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
        """Quotes are syntax if the whole file reads that way. With tabs or pipes they may be plain text instead."""
        try:
            for _ in self._quoted_records(layout):
                pass
        except UserError:
            if layout.separator in ",;":
                raise
            lines = itertools.islice(enumerate(self._texts.lines(self._path), 1), layout.skip, None)
            return ((number, line.rstrip("\n").split(layout.separator)) for number, line in lines)
        return self._quoted_records(layout)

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


def _ready_for_csv(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Drops the spaces that people type around quoted cells, which would make the quotes text."""
    edge = re.escape(separator)
    padded = re.compile(rf'(^|{edge}) *("(?:[^"]|"")*") *(?={edge}|$)')
    return (padded.sub(r"\1\2", line) if ' "' in line or '" ' in line else line for line in lines)
