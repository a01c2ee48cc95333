"""The cells of .xlsx, .xls and .ods files, as a spreadsheet program shows them."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from khumbu.errors import UserError
from khumbu.storage.number_formats import shown

MAX_BYTES, MAX_CELLS = 2 << 30, 20_000_000  # unpacked, and in a sheet; a workbook is held in memory
_TABLE, _TEXT, _STYLE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "text", "style"))


class Sheet(NamedTuple):
    title: str
    is_hidden: bool
    rows: list[list[str]]
    merged: list[tuple[int, int, int]]  # the first row, the row after the last, and the column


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
        raise UserError(f"{path} is damaged, locked or no spreadsheet: {error}") from None
    for sheet in sheets:
        for top, end, column in sheet.merged:
            for row in sheet.rows[top + 1 : end] if top < len(sheet.rows) and column < len(sheet.rows[top]) else ():
                row[column:] = [*[""] * (column - len(row)), sheet.rows[top][column], *row[column + 1 :]]
    return sheets


def _require_few(cells: int, path: Path) -> None:
    if cells > MAX_CELLS:
        raise UserError(f"{path} has a sheet over the limit of {MAX_CELLS:,} cells. Export it as CSV.")


def _xlsx(path: Path) -> Iterator[Sheet]:
    import openpyxl
    from openpyxl.utils import range_boundaries

    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state a wrong size
            rows, cells = [], 0
            for row in sheet.iter_rows():
                _require_few(cells := cells + len(row) + 1, path)
                rows.append(
                    [each.value if type(each.value) is str else shown(each.value, each.number_format) for each in row]
                )
            # In its quick mode, openpyxl does not read which cells are merged.
            data, merged = sheet._get_source().read(), []
            for _, element in ElementTree.iterparse(io.BytesIO(data)) if b"mergeCell" in data else ():
                if element.tag.endswith("}mergeCell"):
                    column, top, _, bottom = range_boundaries(element.attrib["ref"])
                    merged.append((top - 1, bottom, column - 1))
                element.clear()
            yield Sheet(sheet.title, sheet.sheet_state != "visible", rows, merged)


def _xls(path: Path) -> Iterator[Sheet]:
    import xlrd

    book = xlrd.open_workbook(path, formatting_info=True, logfile=io.StringIO())

    def text(cell: xlrd.sheet.Cell) -> str:
        code, value = book.format_map[book.xf_list[cell.xf_index].format_key].format_str, cell.value
        if cell.ctype == xlrd.XL_CELL_DATE:
            value = xlrd.xldate_as_datetime(value, book.datemode) if value >= 61 else datetime.timedelta(value)
        value = xlrd.error_text_from_code[value] if cell.ctype == xlrd.XL_CELL_ERROR else value
        return shown(bool(value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else value, code)

    for sheet in book.sheets():
        rows = [list(map(text, row)) for row in sheet.get_rows()]
        yield Sheet(sheet.name, bool(sheet.visibility), rows, [each[:3] for each in sheet.merged_cells])


def _ods(path: Path) -> Iterator[Sheet]:
    """The file holds each cell's text as it is shown, and counts of the rows and cells that repeat."""
    content = ElementTree.fromstring(zipfile.ZipFile(path).read("content.xml"))
    hidden = {
        style.get(f"{_STYLE}name")
        for style in content.iter(f"{_STYLE}style")
        if any(each.get(f"{_TABLE}display") == "false" for each in style)
    }
    for table in content.iter(f"{_TABLE}table"):
        sheet, height, width = (
            Sheet(table.get(f"{_TABLE}name", ""), table.get(f"{_TABLE}style-name") in hidden, [], []),
            0,
            1,
        )
        for row in table.iter(f"{_TABLE}table-row"):
            cells, column, repeats = list[str](), 0, int(row.get(f"{_TABLE}number-rows-repeated", 1))
            for cell in row:
                text, count = (
                    "\n".join(map(_paragraph, cell.findall(f"{_TEXT}p"))),
                    int(cell.get(f"{_TABLE}number-columns-repeated", 1)),
                )
                if text:
                    _require_few((height + repeats) * (width := max(width, column + count)), path)
                    sheet.merged.append((height, height + int(cell.get(f"{_TABLE}number-rows-spanned", 1)), column))
                    cells += [""] * (column - len(cells)) + [text] * count
                column += count
            if cells:
                sheet.rows.extend(
                    [*([] for _ in range(height - len(sheet.rows))), *(cells.copy() for _ in range(repeats))]
                )
            height += repeats
        yield sheet


def _paragraph(element: ElementTree.Element) -> str:
    space = " " * (element.tag in (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break"))
    return space + (element.text or "") + "".join(_paragraph(each) + (each.tail or "") for each in element)
