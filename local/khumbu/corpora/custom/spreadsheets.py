"""The sheets of .xlsx, .xls and .ods files, each as a table."""

import csv
import datetime
import io
import zipfile
from collections.abc import Generator
from functools import partial
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.set_names import as_set_name, is_plain_set_name
from khumbu.corpora.custom.tables import Sheet, Table
from khumbu.errors import UserError

_MOST_BYTES = 2 << 30  # unpacked; a sheet is held in memory


def sheets_of(reading: Reading, name: str) -> list[Table]:
    path = reading.folder / name
    try:
        if zipfile.is_zipfile(path) and sum(each.file_size for each in zipfile.ZipFile(path).infolist()) > _MOST_BYTES:
            raise UserError(f"{path} unpacks to over the limit of {_MOST_BYTES >> 30} GiB. Export it as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            sheets = {title: _rows(book.get_sheet_by_name(title)) for title in shown}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged, locked or no spreadsheet: {error}") from None
    return [
        Table(
            reading,
            name,
            Sheet(title, as_set_name(title.lower()) if is_plain_set_name(title) else None, partial(_lines, rows)),
        )
        for title, rows in sheets.items()
    ]


def _rows(sheet: CalamineSheet) -> list[list[Any]]:
    """A cell that is merged over several rows holds for each."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if top < len(rows) and column < len(rows[top]) else ():
            row[column] = rows[top][column]
    return rows


def _lines(rows: list[list[Any]]) -> Generator[str, None, None]:
    for row in rows:
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(map(_cell, row))
        yield line.getvalue()


def _cell(value: Any) -> str:
    """A spreadsheet holds every number as a float, and 0:03.5 as a time of day."""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.datetime.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return str(int(value)) if isinstance(value, float) and value.is_integer() else " ".join(str(value).splitlines())
