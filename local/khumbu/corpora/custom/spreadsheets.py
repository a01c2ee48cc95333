"""The sheets of .xlsx, .xls and .ods files, each as a table."""

import csv
import io
from collections.abc import Generator, Iterator
from functools import partial

from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.tables import Sheet, Table
from khumbu.storage.workbooks import read_workbook


def sheets_of(reading: Reading, name: str) -> Iterator[Table]:
    """Those that name audio files."""
    sheets = [sheet for sheet in read_workbook(reading.folder / name) if any(map(any, sheet.rows))]
    titles = [sheet.title for sheet in sheets if not sheet.is_hidden]
    for sheet in sheets:
        table = (
            None if sheet.is_hidden else Table(reading, name, Sheet(sheet.title, titles, partial(_lines, sheet.rows)))
        )
        if table and table.columns:
            yield table
        else:
            why = "tables in which no column names audio files" if table else "hidden sheets"
            reading.unused.add(f"{name}, {sheet.title}", why)


def _lines(rows: list[list[str]], strict: bool = True) -> Generator[str, None, None]:
    for row in rows:
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(" ".join(cell.splitlines()) for cell in row)
        yield line.getvalue()
