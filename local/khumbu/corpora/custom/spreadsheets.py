"""The sheets of .xlsx, .xls and .ods files, each as a table."""

import csv
import io
from collections.abc import Generator, Iterator
from functools import partial

from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.tables import Sheet, Table
from khumbu.storage import workbooks
from khumbu.timed_text.cues import seconds_or_none


def sheets_of(reading: Reading, name: str) -> Iterator[Table]:
    """Those that name audio files."""
    sheets = [sheet for sheet in workbooks.read_workbook(reading.folder / name) if any(map(any, sheet.rows))]
    titles = [sheet.title for sheet in sheets if not sheet.is_hidden]
    for sheet in sheets:
        table = (
            None if sheet.is_hidden else Table(reading, name, Sheet(sheet.title, titles, partial(_lines, sheet.rows)))
        )
        if table and table.columns:
            _restore_times(sheet, table)
            yield table
        else:
            why = "tables in which no column names audio files" if table else "hidden sheets"
            reading.unused.add(f"{name}, {sheet.title}", why)


def _restore_times(sheet: workbooks.Sheet, table: Table) -> None:
    """A format may round a time or hide its hours. But 3:30, which Excel takes for hours, stays minutes."""
    columns = {
        table.names.index(table.columns[field]) for field in ("start", "end", "duration") if field in table.columns
    }
    for (row, column), stored in sheet.stored.items():
        if column in columns:
            hidden = (stored - (seconds_or_none(sheet.rows[row][column]) or 0) + 1) % 3600
            if hidden <= 2 or sheet.rows[row][column].count(":") != 1:
                sheet.rows[row][column] = f"{stored:.8f}".rstrip("0").rstrip(".")


def _lines(rows: list[list[str]], strict: bool = True) -> Generator[str, None, None]:
    for row in rows:
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(" ".join(cell.splitlines()) for cell in row)
        yield line.getvalue()
