"""Columns without a usual name. One that may hold times, a set or a channel is taken, or else stops the run."""

import itertools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from khumbu.corpora.custom.channels import is_channel
from khumbu.corpora.custom.columns import ABSENT, NO_COLUMN, Columns
from khumbu.corpora.custom.locating import Ambiguous
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.set_names import is_plain_set_name, role_of
from khumbu.errors import UserError
from khumbu.timed_text.cues import seconds_or_none

if TYPE_CHECKING:
    from khumbu.audio.intake import Header

SAMPLE_ROWS = 1000
_FILES_OPENED = 20
_OF_TIMES = re.compile(
    r"\b(start|begin|stop|onset|offset|time)|(start|begin|stop|time)s?\b|\b(end|beg|from|to|until|span|range|t [0-2])\b"
)
_OF_SETS = re.compile(r"\b(split|set|subset|partition|fold|hold ?out|held ?out|train|test|dev|val|eval)\b")
_OF_CHANNELS = re.compile(r"^(?!.*\b(num|n|count|nb)\b).*\b(channel|chan|ch|side|track)\b")
_OF_MEASURES = re.compile(
    r"\b(rate|sr|size|bytes|num|n|count|votes|score|conf\w*|prob\w*|[wc]er|\w*mos|snr|sdr|pesq|stoi|age|year|bits|"
    r"channels|pitch|f 0|rms|db|mean|std|words|chars|index|idx|id|label)\b"
)
_TIME = r"\d{1,9}([:.,]\d+){0,3} ?m?s?"
_TIMES = re.compile(rf"[\[(]?{_TIME}([-\u2013>, ]+{_TIME})?[\])]?")
_LONGEST_SET_NAME, _MOST_SETS, _SHORTEST_SEGMENT = 20, 4, 0.2


class Sample:
    """A table's first records, by which its columns are judged."""

    def __init__(self, records: Sequence[Mapping[str, str]], reading: Reading, table: str) -> None:
        self._records, self._reading, self._table, self._path = records, reading, table, ""
        self._roles: dict[str, str | None] = {}  # of unused columns whose first cell is like a set's name

    def settled(self, columns: Columns, has_clips: bool = False) -> Columns:
        """With `has_clips`, the audio is in the table, and times may only tell where it was taken from."""
        columns, options, self._path = dict(columns), self._reading.options, columns["path"]
        if "channel" in columns and not options.channel_column:
            labels = self.values(columns["channel"])
            if 2 * sum(map(is_channel, labels)) < len(labels):  # as of a broadcaster
                del columns["channel"]
        names = dict.fromkeys(name for record in self._records for name in record)
        unused = [name for name in names if name not in columns.values() and self.values(name)]
        if "set" not in columns and not options.set_column:
            if name := _set_column(unused, self):
                columns["set"] = unused.pop(unused.index(name))
            else:
                self._roles = {n: role_of(cell) for n in unused if is_plain_set_name(cell := self.values(n)[0])}
        if "channel" not in columns and not options.channel_column:
            _refuse_channels(unused, self)
        may_have_times = not has_clips or (self.values(self._path) and self.varies_in_a_file(columns.get("text", "")))
        if may_have_times and NO_COLUMN not in (options.start_column, options.end_column):
            _refuse_times(columns, unused, self)
        return columns

    def counts_samples(self, columns: Columns) -> bool:
        """As SpeechBrain's times do. It takes a duration that agrees, or ends that no other unit fits."""
        ends = self.with_headers(columns["end"]) if {"start", "end"} <= columns.keys() else []
        if not ends or not all(
            end.isdecimal() and int(end[:15]) <= each.sampling_rate * (each.seconds + 0.5) for end, each in ends
        ):
            return False
        start, length = (self.with_headers(columns.get(field, ""))[0][0] for field in ("start", "duration"))
        agrees = (
            abs(
                (int(ends[0][0]) - (seconds_or_none(start) or 0)) / ends[0][1].sampling_rate
                - (seconds_or_none(length) or -1)
            )
            < 0.02
        )
        return agrees or 2 * sum(int(end) > 1000 * (each.seconds + 0.5) for end, each in ends) > len(ends)

    def require_read(self, columns: Columns, record: Mapping[str, str], source: str) -> None:
        """Of every record, since a sorted table may show its second set only late. Words are probably the text."""
        has_text = columns.keys() & {"text", "text_path"} or self._reading.options.text_column
        for name, cell in () if has_text else record.items():
            if name not in columns.values() and re.search(r"[^\W\d][.,!?]? [^\W\d]|[^\0-\x7f]{2}|[^\W\d][.!?]$", cell):
                raise UserError(
                    f"{source}: no column has a usual name for text, but {name!r} holds words. "
                    f"Give --text-column {name!r}, or --text-column {NO_COLUMN} for audio without text."
                )
        for name, role in self._roles.items():
            if is_plain_set_name(cell := record.get(name, "")) and role_of(cell) != role:
                raise UserError(
                    f"{source}: the column {name!r} may hold each row's set, such as {cell!r}. "
                    f"Give --set-column {name!r}, or --set-column {NO_COLUMN}."
                )

    def values(self, name: str) -> list[str]:
        return [cell for record in self._records if (cell := record.get(name, "").strip()) not in ABSENT]

    def varies_in_a_file(self, name: str) -> bool:
        found = {(record.get(self._path), record.get(name)) for record in self._records}
        return len(found) > len({path for path, _ in found})

    def with_headers(self, name: str) -> list[tuple[str, "Header"]]:
        """The first few values, each with what its audio says of itself."""
        found = []
        for record in self._records[:_FILES_OPENED]:
            with suppress(Ambiguous):
                path = self._reading.locator.find(record.get(self._path, "").strip(), self._table)
                if path and (header := self._reading.header(path)):
                    found.append((record.get(name, "").strip(), header))
        return found

    def doubt(self, name: str, what: str, way_on: str) -> UserError:
        where = self._reading.folder / self._table
        return UserError(
            f"{where}: the column {name!r} may hold {what}, such as {self.values(name)[0][:40]!r}. {way_on}"
        )


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)).lower()


def _set_column(unused: list[str], sample: Sample) -> str | None:
    values = {name: sample.values(name) for name in unused}
    roles = {name: {role_of(each) for each in set(own) if is_plain_set_name(each)} for name, own in values.items()}
    # One word alone, such as `valid` under `status`, is no evidence.
    certain = [name for name, own in values.items() if len(roles[name]) > 1 and all(map(is_plain_set_name, own))]
    if len(certain) == 1:
        return certain[0]
    for name, own in values.items():
        is_among_few = roles[name] - {"dev_sets"} and 1 < len(set(own)) <= _MOST_SETS
        has_sets = is_among_few or (len(roles[name]) > 1 and 2 * sum(map(is_plain_set_name, own)) >= len(own))
        if has_sets or (_OF_SETS.search(_words(name)) and max(map(len, own)) <= _LONGEST_SET_NAME):
            raise sample.doubt(
                name,
                "each row's set",
                f"Give --set-column {name!r}, and its values in --train-sets, --dev-sets and --test-sets; "
                f"or --set-column {NO_COLUMN}.",
            )
    return None


def _refuse_channels(unused: list[str], sample: Sample) -> None:
    for name in unused:
        labels = set(sample.values(name))
        has_sides = labels <= {"left", "right", "L", "R", "Left", "Right"}
        is_suspect = (
            _OF_CHANNELS.search(_words(name)) or has_sides or (len(labels) == 2 and sample.varies_in_a_file(name))
        )
        if (
            is_suspect
            and all(map(is_channel, labels))
            and any(header.channels > 1 for _, header in sample.with_headers(name))
        ):
            way_on = f"Give --channel-column {name!r}, or --channel-column {NO_COLUMN} for the average of all."
            raise sample.doubt(name, "each row's channel", way_on)


def _refuse_times(columns: Columns, unused: list[str], sample: Sample) -> None:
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
        may_end = "start" in columns and not _OF_MEASURES.search(_words(name))
        if varies or may_end or (_OF_TIMES.search(_words(name)) and not _is_the_length(name, sample)):
            raise sample.doubt(name, "a segment's times", way_on)
    for first, second in itertools.pairwise(name for name in timelike if not _OF_MEASURES.search(_words(name))):
        if _is_a_span(first, second, sample):
            raise sample.doubt(second, f"the end of a segment that starts at {first!r}", way_on)
    if "start" in columns and sample.varies_in_a_file(columns["start"]):
        raise sample.doubt(columns["start"], "the starts of segments whose ends no column gives", way_on)


def _counts_rows(values: list[str]) -> bool:
    return any(values == [str(first + n) for n in range(len(values))] for first in (0, 1))


def _is_the_length(name: str, sample: Sample) -> bool:
    found = sample.with_headers(name)
    return bool(found) and all(abs((seconds_or_none(value) or 0) - header.seconds) < 0.1 for value, header in found)


def _is_a_span(first: str, second: str, sample: Sample) -> bool:
    """Whether in seconds, milliseconds or samples every pair lies in its audio."""
    pairs = zip(sample.with_headers(first), sample.with_headers(second), strict=True)
    spans = [(seconds_or_none(start) or 0, seconds_or_none(end) or 0, header) for (start, header), (end, _) in pairs]

    def fits(start: float, end: float, header: "Header", unit: int) -> bool:
        unit = unit or header.sampling_rate
        return start / unit + _SHORTEST_SEGMENT <= end / unit <= header.seconds + 0.5

    return bool(spans) and any(all(fits(*span, unit) for span in spans) for unit in (1, 1000, 0))
