"""lhotse's cuts, or its recordings with their supervisions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Generic, TypeVar

import msgspec

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.json_records import json_records
from khumbu.corpora.custom.locating import Ambiguous
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row, faulty, recording_in
from khumbu.corpora.custom.set_names import SetNames, as_set_name, role_word
from khumbu.corpora.fields import SPEED_COPIES, is_a_speed_copy, plain_values
from khumbu.corpora.files import is_audio
from khumbu.corpora.members import Member, tar_members
from khumbu.errors import UserError
from khumbu.manifests import AlignmentItem, Source

T = TypeVar("T")
_NOT_FIELDS = ("tokens", "dataloading_info", "shard_origin", "shar_epoch")


class _Recording(msgspec.Struct):
    id: str
    sources: list[Source]
    duration: float
    transforms: list[dict[str, Any]] = []


class _Supervision(msgspec.Struct):
    id: str
    recording_id: str
    start: float
    duration: float
    channel: int | list[int] = 0
    text: str | None = None
    speaker: str | int | None = None
    language: str | None = None
    gender: str | None = None
    custom: dict[str, Any] | None = None
    alignment: dict[str, list[list[Any] | dict[str, Any]]] | None = None


class _Cut(msgspec.Struct):
    id: str
    start: float
    duration: float
    recording: _Recording
    channel: int | list[int] | None = None
    supervisions: list[_Supervision] = []
    custom: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Found(Generic[T]):
    record: T
    file: str
    source: str
    set: str | None


def kind_of(keys: list[str]) -> str | None:
    if "supervisions" in keys or "tracks" in keys:
        return "cuts"
    if "sources" in keys:
        return "recordings"
    return "supervisions" if {"recording_id", "start", "duration"} <= set(keys) else None


def part_of(name: str) -> str:
    """What a manifest's path says besides its kind. Recordings and supervisions with the same part belong together."""
    return re.sub("recordings?|supervisions?", "*", name.partition(".json")[0])


def _set_of(name: str, sets: SetNames) -> str | None:
    """`librispeech_cuts_dev-clean.jsonl.gz` is dev-clean."""
    stem = PurePosixPath(name).name.partition(".")[0]
    after_kind = re.split("(?:cuts|recordings?|supervisions?)[_-]", stem)[-1]
    return (
        as_set_name(after_kind)
        if after_kind != stem and role_word(after_kind)
        else role_word(stem) or sets.of_folders(name)
    )


class LhotseManifests:
    """One manifest of cuts; or manifests of recordings, and those of supervisions that go with them."""

    def __init__(self, reading: Reading, names: list[str], supervisions: list[str] | None) -> None:
        self.name, self._reading, self._names, self._supervisions = ", ".join(names), reading, names, supervisions
        self.has_text = supervisions != []
        self._in_the_shar: dict[str, tuple[str, Member]] = {}

    def describe(self) -> str:
        if self._supervisions is None:
            return "lhotse cuts"
        return "lhotse recordings, with " + (", ".join(self._supervisions) or "no supervisions")

    def _read(self, names: list[str], kind: type[T]) -> Iterator[_Found[T] | Row]:
        for name in names:
            set_name = _set_of(name, self._reading.sets)
            self._reading.unused.take(name)
            for source, record in json_records(self._reading.folder, name, self._reading.texts):
                if isinstance(record, str):
                    yield faulty("", source, record, set_name)
                    continue
                try:
                    yield _Found(msgspec.convert(record, kind, strict=False), name, source, set_name)
                except msgspec.ValidationError as error:
                    fault = "mixed cuts are not read" if "tracks" in record else str(error)
                    yield faulty(str(record.get("id", "")), source, fault, set_name)

    def rows(self) -> Iterator[Row]:
        yield from self._cut_rows() if self._supervisions is None else self._recording_rows(self._supervisions)
        self._in_the_shar.clear()

    def _cut_rows(self) -> Iterator[Row]:
        for found in self._read(self._names, _Cut):
            if isinstance(found, Row):
                yield found
                continue
            cut = found.record
            fields = {name: each for name, each in plain_values(cut.custom).items() if name not in _NOT_FIELDS}
            if is_a_speed_copy(cut.id, fields):
                yield Row(Segment(cut.id, dropped=SPEED_COPIES), found.source, None, found.set)
                continue
            for supervision in cut.supervisions or [
                _Supervision(cut.id, cut.recording.id, 0.0, cut.duration, cut.channel or 0)
            ]:
                if isinstance(cut.channel, int):  # what the cut loads, whatever its supervision spans
                    supervision.channel = cut.channel
                supervision.custom = fields | (supervision.custom or {}) or None
                row = self._row(found, cut.recording, supervision, cut.start, cut.id)
                if supervision.start < -0.01:
                    row.segment.dropped = "supervisions that begin before their cut, in the window before it"
                yield row

    def _recording_rows(self, manifests: list[str]) -> Iterator[Row]:
        recordings: dict[str, _Found[_Recording]] = {}
        for found in self._read(self._names, _Recording):
            if isinstance(found, Row):
                yield found
            elif (first := recordings.setdefault(found.record.id, found)).record != found.record:
                yield faulty(found.record.id, found.source, f"duplicate id: it repeats {first.source}", found.set)
        unused = dict(recordings)
        for item in self._read(manifests, _Supervision):
            if isinstance(item, Row):
                yield item
            elif owner := recordings.get(item.record.recording_id):
                unused.pop(owner.record.id, None)
                yield self._row(_Found(None, owner.file, item.source, item.set or owner.set), owner.record, item.record)
            else:
                fault = f"the recording {item.record.recording_id} is not in {self.name}"
                yield faulty(item.record.id, item.source, fault, item.set)
        for found in unused.values():
            recording = found.record
            if manifests and (why := self._reading.without_text("it has no supervision")):
                yield faulty(recording.id, found.source, why, found.set)
            else:
                channels = [channel for each in recording.sources for channel in each.channels]
                yield self._row(
                    found, recording, _Supervision(recording.id, recording.id, 0.0, recording.duration, channels)
                )

    def _row(
        self, where: _Found[Any], recording: _Recording, supervision: _Supervision, offset: float = 0.0, cut: str = ""
    ) -> Row:
        transforms = {transform.get("name") for transform in recording.transforms} - {"Resample"}
        if transforms:
            why = SPEED_COPIES if transforms == {"Speed"} else "augmented copies"
            return Row(Segment(supervision.id, dropped=why), where.source, None, where.set)
        wanted = {supervision.channel} if isinstance(supervision.channel, int) else set(supervision.channel)
        file = next((each for each in recording.sources if wanted <= set(each.channels)), None)
        if file is None or file.type not in ("file", "shar"):
            return faulty(supervision.id, where.source, "its channels do not lie in one audio file", where.set)
        if 1 < len(wanted) < len(file.channels):
            return faulty(
                supervision.id, where.source, "it has some of its file's channels; give it one or all", where.set
            )
        try:
            path = (
                self._shar(where.file) if file.type == "shar" else self._reading.locator.locate(file.source, where.file)
            )
            alignment = {kind: list(map(_item, items)) for kind, items in (supervision.alignment or {}).items()}
        except (Ambiguous, msgspec.ValidationError) as error:
            return faulty(supervision.id, where.source, str(error), where.set)

        start = round(offset + supervision.start, 8)
        end = round(start + supervision.duration, 8)
        segment = Segment(
            supervision.id,
            start,
            None if abs(end - recording.duration) < 1e-6 else end,  # so that a repaired length repairs it too
            supervision.text,
            None if supervision.speaker is None else str(supervision.speaker),
            supervision.language,
            supervision.gender,
            supervision.custom,
            alignment or None,
        )
        name, channel, member = recording.id, None, None
        if file.type == "shar":
            if cut not in self._in_the_shar:
                return faulty(supervision.id, where.source, f"its audio is not in {path}", where.set)
            name, member = self._in_the_shar[cut]
        if len(wanted) == 1 and sum(len(each.channels) for each in recording.sources) > 1:
            name, channel = f"{name}-ch{min(wanted)}", file.channels.index(min(wanted))
        return Row(segment, where.source, path, where.set, name, recording.duration, channel, member=member)

    def _shar(self, cuts: str) -> str:
        """The tar with that manifest's audio."""
        name = re.sub(r"cuts(\.[^/]*)?\.jsonl(\.gz)?$", r"recording\1.tar", cuts)
        if not name.endswith(".tar") or not (self._reading.folder / name).is_file():
            raise UserError(
                f"{self._reading.folder / cuts} belongs to a Shar, but the tar with its recordings is not beside it."
            )
        if not self._in_the_shar:
            self._reading.unused.take(name)
            audio = (pair for pair in tar_members(self._reading.folder / name) if is_audio(pair[0]))
            self._in_the_shar |= {
                key.rpartition(".")[0]: (recording_in(name, number), member)
                for number, (key, member) in enumerate(audio)
            }
        return name


def _item(item: list[Any] | dict[str, Any]) -> AlignmentItem:
    fields = (
        [item.get(key) for key in ("symbol", "start", "duration", "score")]
        if isinstance(item, dict)
        else [*item, None][:4]
    )
    return msgspec.convert(fields, tuple[str, float, float, float | None])
