"""Columns without a usual name. One that may hold times, a set or a channel is taken, or else stops the run."""

import itertools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from khumbu.corpora.custom.channels import is_channel
from khumbu.corpora.custom.columns import ABSENT, NO_COLUMN, Columns
from khumbu.corpora.custom.locating import Ambiguous
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.set_names import is_plain_set_name
from khumbu.corpora.custom.times import seconds_or_none
from khumbu.errors import UserError

SAMPLE_ROWS = 1000
_FILES_OPENED = 20
_OF_TIMES = re.compile(
    r"\b(start|begin|stop|onset|offset|time)|(start|begin|stop|time)s?\b|\b(end|beg|from|to|until|span|range|t [0-2])\b"
)
_OF_SETS = re.compile(r"\b(split|set|subset|partition|fold|hold ?out|held ?out|train|test|dev|val|eval)\b")
_OF_CHANNELS = re.compile(r"^(?!.*\b(num|n|count|nb)\b).*\b(channel|chan|ch|side|track)\b")
_TIMES = re.compile(r"[\[(]?(\d{1,9}([:.,]\d+)* ?m?s?[-\u2013>, ]*){1,2}[\])]?")
_LONGEST_SET_NAME, _MOST_SETS, _SHORTEST_SEGMENT = 20, 4, 0.2


def settled(columns: Columns, records: Sequence[Mapping[str, str]], reading: Reading, table: str) -> Columns:
    """The columns, given some records to judge the others by."""
    columns, settings = dict(columns), reading.settings
    sample = _Sample(records, columns["path"], reading, table)
    if "channel" in columns and not settings.channel_column:
        labels = sample.values(columns["channel"])
        if 2 * sum(map(is_channel, labels)) < len(labels):  # as of a broadcaster
            del columns["channel"]
    names = dict.fromkeys(name for record in records for name in record)
    unused = [name for name in names if name not in columns.values() and sample.values(name)]
    if "set" not in columns and not settings.set_column and (name := _set_column(unused, sample)):
        columns["set"] = unused.pop(unused.index(name))
    if "channel" not in columns and not settings.channel_column:
        _refuse_channels(unused, sample)
    if NO_COLUMN not in (settings.start_column, settings.end_column):
        _refuse_times(columns, unused, sample)
    return columns


class _Sample:
    def __init__(self, records: Sequence[Mapping[str, str]], path: str, reading: Reading, table: str) -> None:
        self._records, self._path, self._reading, self._table = records, path, reading, table

    def values(self, name: str) -> list[str]:
        return [cell for record in self._records if (cell := record.get(name, "").strip()) not in ABSENT]

    def varies_in_a_file(self, name: str) -> bool:
        found = {(record.get(self._path), record.get(name)) for record in self._records}
        return len(found) > len({path for path, _ in found})

    def with_headers(self, name: str) -> list[tuple[str, float, int]]:
        """The first few values, each with its audio's seconds and channels."""
        found = []
        for record in self._records[:_FILES_OPENED]:
            with suppress(Ambiguous):
                path = self._reading.locator.find(record.get(self._path, "").strip(), self._table)
                if path and (header := self._reading.header(path)):
                    found.append((record.get(name, ""), header.seconds, header.channels))
        return found

    def doubt(self, name: str, what: str, way_on: str) -> UserError:
        where = self._reading.folder / self._table
        return UserError(
            f"{where}: the column {name!r} may hold {what}, such as {self.values(name)[0][:40]!r}. {way_on}"
        )


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)).lower()


def _set_column(unused: list[str], sample: _Sample) -> str | None:
    shares = {name: sum(map(is_plain_set_name, sample.values(name))) / len(sample.values(name)) for name in unused}
    if len(certain := [name for name, share in shares.items() if share == 1]) == 1:
        return certain[0]
    for name, share in shares.items():
        has_sets = share >= 0.5 or (share and len(set(sample.values(name))) <= _MOST_SETS)
        if has_sets or (_OF_SETS.search(_words(name)) and max(map(len, sample.values(name))) <= _LONGEST_SET_NAME):
            raise sample.doubt(
                name,
                "each row's set",
                f"Give --set-column {name!r}, and its values in --train-sets, --dev-sets and --test-sets; "
                f"or --set-column {NO_COLUMN}.",
            )
    return None


def _refuse_channels(unused: list[str], sample: _Sample) -> None:
    for name in unused:
        labels = set(sample.values(name))
        has_sides = labels <= {"left", "right", "L", "R", "Left", "Right"}
        is_suspect = (
            _OF_CHANNELS.search(_words(name)) or has_sides or (len(labels) == 2 and sample.varies_in_a_file(name))
        )
        if is_suspect and all(map(is_channel, labels)) and any(count > 1 for *_, count in sample.with_headers(name)):
            way_on = f"Give --channel-column {name!r}, or --channel-column {NO_COLUMN} for the average of all."
            raise sample.doubt(name, "each row's channel", way_on)


def _refuse_times(columns: Columns, unused: list[str], sample: _Sample) -> None:
    if "start" in columns and columns.keys() & {"end", "duration"}:
        return
    way_on = (
        f"Give --start-column and --end-column, of times in seconds; or --start-column {NO_COLUMN} for whole files."
    )
    if "start" in columns:
        way_on = f"Give --end-column, of times in seconds; or --end-column {NO_COLUMN} to take each to its file's end."
    timelike = [name for name in unused if all(map(_TIMES.fullmatch, sample.values(name)))]
    has_segments = any(sample.varies_in_a_file(columns[field]) for field in ("text", "start") if field in columns)
    for name in timelike:
        is_index = len(timelike) == 1 and _counts_rows(sample.values(name))
        varies = has_segments and "channel" not in columns and sample.varies_in_a_file(name) and not is_index
        if varies or _OF_TIMES.search(_words(name)):
            raise sample.doubt(name, "a segment's times", way_on)
    for first, second in itertools.pairwise([*filter(None, [columns.get("start")]), *timelike]):
        if _is_a_span(first, second, sample):
            raise sample.doubt(second, f"the end of a segment that starts at {first!r}", way_on)
    if "start" in columns and sample.varies_in_a_file(columns["start"]):
        raise sample.doubt(columns["start"], "the starts of segments whose ends no column gives", way_on)


def _counts_rows(values: list[str]) -> bool:
    return any(values == [str(first + n) for n in range(len(values))] for first in (0, 1))


def _is_a_span(first: str, second: str, sample: _Sample) -> bool:
    starts, ends = ([seconds_or_none(value) or 0.0 for value in sample.values(name)] for name in (first, second))
    if len(starts) != len(ends) or all(end.is_integer() for end in ends):
        return False
    fit = [(seconds_or_none(end) or 0.0) <= seconds + 0.5 for end, seconds, _ in sample.with_headers(second)]
    return all(start + _SHORTEST_SEGMENT <= end for start, end in zip(starts, ends, strict=True)) and all(fit)
