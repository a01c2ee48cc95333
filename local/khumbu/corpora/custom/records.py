"""Turning a table's record into a row."""

import re
from collections.abc import Mapping

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.columns import ABSENT, Columns
from khumbu.corpora.custom.locating import Ambiguous
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row, faulty
from khumbu.corpora.custom.set_names import as_set_name
from khumbu.corpora.custom.timed_text import has_times
from khumbu.corpora.custom.times import parse_seconds
from khumbu.corpora.custom.unused_columns import UnusedColumns
from khumbu.corpora.fields import OF_THE_TEXT, field_name, typed


class RowMaker:
    """Rows from the records of one table."""

    def __init__(self, table: str, reading: Reading, states_lengths: bool = False, decimal_comma: bool = False) -> None:
        self._table, self._reading = table, reading
        self._states_lengths, self._decimal_comma = states_lengths, decimal_comma
        is_alone = reading.options.corpus_dir == reading.folder / table
        self.set = reading.sets.of_table(table, is_alone)
        self._unused = UnusedColumns(reading)

    def __call__(self, record: Mapping[str, str], columns: Columns, source: str) -> Row:
        self._unused.check(columns, record, source)
        cells = {field: record.get(name, "").strip() for field, name in columns.items()}
        given = {field: cell for field, cell in cells.items() if cell not in ABSENT}
        set_name = as_set_name(given["set"].lower()) if "set" in given else self.set
        if not (written := cells.get("path")):
            return faulty(given.get("id", ""), source, "no audio file is named", set_name)
        try:
            if "start" not in given and given.keys() & {"end", "duration"} and columns.get("start") in record:
                raise ValueError(f"its {columns['start']} is not a time; write 0 for the beginning")
            times = {
                field: parse_seconds(given[field], columns[field], self._decimal_comma)
                for field in ("start", "end", "duration")
                if field in given and (field != "duration" or "start" in given or self._states_lengths)
            }
            path = self._reading.locator.locate(written, self._table)
            channel = self._channel(given["channel"], path, source) if "channel" in given else None
        except (ValueError, Ambiguous) as error:
            return faulty(given.get("id", written), source, str(error), set_name)

        written_fields = self._fields(record, columns)
        fields = {
            n: cell if n in OF_THE_TEXT else typed(cell, self._decimal_comma) for n, cell in written_fields.items()
        }
        numbers = {name: cell for name, cell in written_fields.items() if fields[name] != cell}
        segment = Segment(
            "" if columns.get("id") == columns["path"] else re.sub(r"\s+", "_", given.get("id", "")),
            start=times.get("start", 0.0),
            end=times.get("end"),
            text=cells.get("text"),
            speaker=given.get("speaker"),
            language=given.get("language"),
            gender=given.get("gender"),
            custom=fields or None,
            fault=self._fault_of_text(cells.get("text"), source),
        )
        if "text_path" in given and not segment.text:
            segment.text, segment.fault = None, None
            segment.text_path = self._reading.locator.locate_text(given["text_path"], self._table)
        if segment.end is None and "start" in times and "duration" in times:
            segment.end = round(segment.start + times["duration"], 8)
        declared = times.get("duration") if segment.end is None else None
        set_name = set_name or self._reading.sets.of_folders(path)
        return Row(segment, source, path, set_name, declared_seconds=declared, channel=channel, numbers=numbers)

    def _fields(self, record: Mapping[str, str], columns: Columns) -> dict[str, str]:
        others = ((field_name(name), cell.strip()) for name, cell in record.items() if name not in columns.values())
        return {name: cell for name, cell in others if name and cell not in ABSENT}

    def _channel(self, label: str, path: str, source: str) -> int | None:
        header = self._reading.header(path)
        return self._reading.channels.number(label, header.channels if header else None, source)

    def _fault_of_text(self, text: str | None, source: str) -> str | None:
        if text and self._reading.options.transcript_times is not False and has_times(text):
            return f"{source} has times in its text; give them columns, or if they are spoken, --transcript-times false"
        return f"{source} has no text" if text == "" else None
