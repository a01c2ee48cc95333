"""The cells of .xlsx, .xls and .ods files, as a spreadsheet program shows them."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import msgspec

from khumbu.errors import UserError
from khumbu.extras import require_modules
from khumbu.storage.number_formats import shown

MAX_BYTES, MAX_CELLS = 2 << 30, 20_000_000  # unpacked, and in a sheet; a workbook is held in memory
_TABLE, _TEXT, _STYLE, _OFFICE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "text", "style", "office")
)


class Sheet(NamedTuple):
    title: str
    is_hidden: bool
    rows: list[list[str]]
    merged: list[tuple[int, int, int]]  # the first row, the row after the last, and the column
    stored: dict[tuple[int, int], float]  # by row and column, each number, and each time in seconds


def read_workbook(path: Path) -> list[Sheet]:
    """A cell that is merged over several rows holds for each."""
    try:
        members = zipfile.ZipFile(path).infolist() if zipfile.is_zipfile(path) else []
        if sum(each.file_size for each in members) > MAX_BYTES:
            raise UserError(f"{path} unpacks to over the limit of {MAX_BYTES >> 30} GiB. Export it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # of what openpyxl could not write back
            sheets = list(
                (_ods if "content.xml" in (each.filename for each in members) else _xlsx if members else _xls)(path)
            )
    except (UserError, OSError):
        raise
    except Exception as error:  # the libraries raise whatever a damaged file runs into
        raise UserError(f"{path} is damaged, locked or not a spreadsheet: {error}") from None
    for sheet in sheets:
        for top, end, column in sheet.merged:
            for row in sheet.rows[top + 1 : end] if top < len(sheet.rows) and column < len(sheet.rows[top]) else ():
                row[column:] = [*[""] * (column - len(row)), sheet.rows[top][column], *row[column + 1 :]]
    return sheets


def _require_few(cells: int, path: Path) -> None:
    if cells > MAX_CELLS:
        raise UserError(f"{path} has a sheet over the limit of {MAX_CELLS:,} cells. Export it as CSV.")


def _xlsx(path: Path) -> Iterator[Sheet]:
    require_modules(["openpyxl"])
    import openpyxl
    from openpyxl.utils import range_boundaries
    from openpyxl.utils.escape import unescape

    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state a wrong size
            rows, stored, cells = list[list[str]](), dict[tuple[int, int], float](), 0
            for row in sheet.iter_rows():
                _require_few(cells := cells + len(row) + 1, path)
                stored |= _stored(len(rows), [each.value for each in row])
                rows.append(
                    [
                        unescape(each.value) if type(each.value) is str else shown(each.value, each.number_format)
                        for each in row
                    ]
                )
            # In its quick mode, openpyxl does not read which cells are merged.
            data, merged = sheet._get_source().read(), []
            for _, element in ElementTree.iterparse(io.BytesIO(data)) if b"mergeCell" in data else ():
                if element.tag.endswith("}mergeCell"):
                    column, top, _, bottom = range_boundaries(element.attrib["ref"])
                    merged.append((top - 1, bottom, column - 1))
                element.clear()
            yield Sheet(sheet.title, sheet.sheet_state != "visible", rows, merged, stored)


def _xls(path: Path) -> Iterator[Sheet]:
    require_modules(["xlrd"])
    import xlrd

    book = xlrd.open_workbook(path, formatting_info=True, logfile=io.StringIO())

    def value_of(cell: xlrd.sheet.Cell) -> object:
        if cell.ctype == xlrd.XL_CELL_DATE:
            is_a_date = cell.value >= 61  # Excel has none before March 1900 right
            return xlrd.xldate_as_datetime(cell.value, book.datemode) if is_a_date else datetime.timedelta(cell.value)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    for own in book.sheets():
        sheet = Sheet(own.name, bool(own.visibility), [], [each[:3] for each in own.merged_cells], {})
        for row in own.get_rows():
            codes = (book.format_map[book.xf_list[cell.xf_index].format_key].format_str for cell in row)
            sheet.stored.update(_stored(len(sheet.rows), values := list(map(value_of, row))))
            sheet.rows.append(list(map(shown, values, codes)))
        yield sheet


def _stored(row: int, values: list[object]) -> dict[tuple[int, int], float]:
    found = {}
    for column, value in enumerate(values):
        if isinstance(value, datetime.time):
            value = datetime.datetime.combine(datetime.datetime.min, value) - datetime.datetime.min
        if isinstance(value, int | float | datetime.timedelta):
            found[row, column] = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    return found


def _ods(path: Path) -> Iterator[Sheet]:
    """The file holds each cell's text as it is shown, and counts of the rows and cells that repeat."""
    content = ElementTree.fromstring(zipfile.ZipFile(path).read("content.xml"))
    hidden = {
        style.get(f"{_STYLE}name")
        for style in content.iter(f"{_STYLE}style")
        if any(each.get(f"{_TABLE}display") == "false" for each in style)
    }
    for table in content.iter(f"{_TABLE}table"):
        sheet = Sheet(table.get(f"{_TABLE}name", ""), table.get(f"{_TABLE}style-name") in hidden, [], [], {})
        height, width = 0, 1
        for row in table.iter(f"{_TABLE}table-row"):
            cells, column, repeats = list[str](), 0, int(row.get(f"{_TABLE}number-rows-repeated", 1))
            for cell in row:
                text = "\n".join(map(_paragraph, cell.findall(f"{_TEXT}p")))
                count = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if text:
                    _require_few((height + repeats) * (width := max(width, column + count)), path)
                    sheet.merged.append((height, height + int(cell.get(f"{_TABLE}number-rows-spanned", 1)), column))
                    if value := cell.get(f"{_OFFICE}value") or cell.get(f"{_OFFICE}time-value"):
                        number = (
                            msgspec.convert(value, datetime.timedelta).total_seconds() if "P" in value else float(value)
                        )
                        sheet.stored.update(
                            {(height + r, column + c): number for r in range(repeats) for c in range(count)}
                        )
                    cells += [""] * (column - len(cells)) + [text] * count
                column += count
            if cells:
                sheet.rows.extend(
                    [*([] for _ in range(height - len(sheet.rows))), *(cells.copy() for _ in range(repeats))]
                )
            height += repeats
        yield sheet


def _paragraph(element: ElementTree.Element) -> str:
    space = " " if element.tag in (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break") else ""
    return space + (element.text or "") + "".join(_paragraph(each) + (each.tail or "") for each in element)
