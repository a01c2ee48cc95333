"""The one set of rules by which the records of any form of table become rows."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.columns import ABSENT, Columns, is_an_error, recognise, require_named
from khumbu.corpora.custom.locating import Ambiguous
from khumbu.corpora.custom.other_columns import SAMPLE_ROWS, Sample
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row, faulty
from khumbu.corpora.custom.set_names import as_set_name
from khumbu.corpora.fields import OF_THE_TEXT, field_name, typed
from khumbu.corpora.members import Member
from khumbu.timed_text.cues import parse_seconds
from khumbu.timed_text.lines import has_times


class Record(NamedTuple):
    source: str
    cells: dict[str, str]
    fault: str = ""
    member: Member | None = None  # its audio, if that lies in the table's file
    values: Mapping[str, Any] = MappingProxyType({})  # the cells with the types that such a file gives them


class Records(ABC):
    form: str
    names: list[str]
    columns: Columns
    decimal_comma = states_lengths = False

    def __init__(self, reading: Reading, name: str) -> None:
        self.name, self.reading, self.path, self.options = name, reading, reading.folder / name, reading.options
        self._counts_samples = False

    @abstractmethod
    def records(self) -> Iterator[Record]: ...

    @property
    def has_text(self) -> bool:
        return bool(self.columns.keys() & {"text", "text_path"})

    def describe(self) -> str:
        taken = ", ".join(
            f"{field} from {'column ' if name.isdecimal() else ''}{name}" for field, name in self.columns.items()
        )
        others = ", ".join(name for name in self.names if name and name not in self.columns.values())
        return f"{self.form}: {taken}" + (f"; other columns: {others}" if others else "")

    def set_name(self) -> str | None:
        return self.reading.sets.of_table(self.name)

    def recognise(self, names: Sequence[str]) -> Columns:
        return recognise(names, self.options)

    def settle(self, head: list[Record]) -> Sample:
        sample = Sample([each.cells for each in head if not each.fault], self.reading, self.name)
        self.columns = sample.settled(self.columns)
        self._counts_samples = sample.counts_samples(self.columns)
        return sample

    def rows(self) -> Iterator[Row]:
        require_named(self.columns, self.names, self.options, str(self.path))
        head = list(itertools.islice(records := self.records(), SAMPLE_ROWS))
        sample, own_set, columns_of = self.settle(head), self.set_name(), dict[tuple[str, ...], Columns]()
        for number, record in enumerate(itertools.chain(head, records)):
            if record.fault:
                yield faulty(record.cells.get(self.columns["path"], ""), record.source, record.fault, own_set)
                continue
            if (keys := tuple(record.cells)) not in columns_of:  # records of JSON may differ in their keys
                found, is_new = self.recognise(keys), not set(keys) <= set(self.names)
                found = self.columns | {field: name for field, name in found.items() if is_new or field in self.columns}
                found |= {field: name for field, name in self.columns.items() if name in keys}
                columns_of[keys] = (
                    Sample([record.cells], self.reading, self.name).settled(found)
                    if is_new and not record.member
                    else found
                )
            sample.require_read(columns := columns_of[keys], record.cells, record.source)
            yield self.row(number, record, columns, own_set)

    def row(self, number: int, record: Record, columns: Columns, own_set: str | None) -> Row:
        source, written_cells = record.source, record.cells
        cells = {
            field: written_cells.get(name, "").strip()
            for field, name in columns.items()
            if not record.member or name in written_cells
        }
        given = {field: cell for field, cell in cells.items() if cell not in ABSENT and not is_an_error(cell)}
        set_name = as_set_name(given["set"].lower()) if "set" in given else own_set
        if not (written := self.name if record.member else cells.get("path")):
            return faulty(given.get("id", ""), source, "no audio file is named", set_name)
        try:
            path = written if record.member else self.reading.locator.locate(written, self.name)
            start, end, duration = self._times(record, columns, given, path)
            header = self.reading.header(path) if "channel" in given else None
            channel = header and self.reading.channels.number(given["channel"], header.channels, source)
        except (ValueError, Ambiguous) as error:
            return faulty(given.get("id", written), source, str(error), set_name)

        others = () if record.member or written_cells.keys() <= {*columns.values()} else written_cells.items()
        named = [(field_name(name), cell.strip()) for name, cell in others if name not in columns.values()]
        as_written = {name: cell for name, cell in named if name and cell not in ABSENT}
        fields = {n: cell if n in OF_THE_TEXT else typed(cell, self.decimal_comma) for n, cell in as_written.items()}
        name = "" if columns.get("id") == columns["path"] else "_".join(given.get("id", "").split())
        people = given.get("speaker"), given.get("language"), given.get("gender")
        segment = Segment(name, start or 0.0, end, cells.get("text"), *people, fields or None)
        if "text_path" in given and not segment.text:
            segment.text, segment.text_path = None, self.reading.locator.locate_text(given["text_path"], self.name)
        segment.fault = self._fault_of_text(segment.text, source)
        if end is None and start is not None and duration is not None:
            segment.end = round(start + duration, 8)
        numbers = {name: cell for name, cell in as_written.items() if fields[name] != cell}
        set_name = set_name or self.reading.sets.of_folders(path)
        stated = duration if start is None and end is None else None
        return Row(
            segment,
            source,
            path,
            set_name,
            "",
            stated,
            channel,
            numbers=numbers,
            lacks_set="set" in columns and not set_name,
            lacks_end=start is not None and segment.end is None,
        )

    def _times(self, record: Record, columns: Columns, given: dict[str, str], path: str) -> list[float | None]:
        for field in ("start", "end"):
            if field in given or (name := columns.get(field, "")) not in record.cells:
                continue
            needed = field == "start" and given.keys() & {"end", "duration"}
            if needed or is_an_error(record.cells[name]):
                raise ValueError(f"its {name} is not a time" + ("; write 0 for the beginning" if needed else ""))
        if self._counts_samples and (header := self.reading.header(path)):
            return [
                *(round(float(given[f]) / header.sampling_rate, 8) if f in given else None for f in ("start", "end")),
                None,
            ]
        fields = ("start", "end", "duration" if "start" in given or self.states_lengths else "")
        return [parse_seconds(given[f], columns[f], self.decimal_comma) if f in given else None for f in fields]

    def _fault_of_text(self, text: str | None, source: str) -> str | None:
        if text and is_an_error(text):
            return f"{source} has a spreadsheet's error, {text}, in place of its text"
        if text and self.options.transcript_times is not False and has_times(text):
            return f"{source} has times in its text; give them columns, or if they are spoken, --transcript-times false"
        return self.reading.without_text(f"{source} has no text") if text == "" else None
