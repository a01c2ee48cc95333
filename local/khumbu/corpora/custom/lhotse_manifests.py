"""lhotse's cuts, or its recordings with their supervisions."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import msgspec

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.json_records import json_records
from khumbu.corpora.custom.locating import Ambiguous, Locator
from khumbu.corpora.custom.rows import Row, as_set_name, faulty, role_word, set_of_folders
from khumbu.manifests import AlignmentItem, Source
from khumbu.storage.text_files import TextFiles

T = TypeVar("T")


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
    channel: int | list[int] = 0
    supervisions: list[_Supervision] = []


def kind_of(keys: list[str]) -> str | None:
    if "supervisions" in keys or "tracks" in keys:
        return "cuts"
    if "sources" in keys:
        return "recordings"
    return "supervisions" if {"recording_id", "start", "duration"} <= set(keys) else None


def part_of(name: str) -> str:
    """What a manifest's path says besides its kind. Recordings and supervisions with the same part belong together."""
    return re.sub("recordings?|supervisions?", "*", name.partition(".json")[0])


def _set_of(name: str) -> str | None:
    """`librispeech_cuts_dev-clean.jsonl.gz` is dev-clean."""
    stem = PurePosixPath(name).name.partition(".")[0]
    after_kind = re.split("(?:cuts|recordings?)[_-]", stem)[-1]
    return (
        as_set_name(after_kind)
        if after_kind != stem and role_word(after_kind)
        else role_word(stem) or set_of_folders(name)
    )


class LhotseManifest:
    """`supervisions` is None for cuts, and the manifests that go with it for recordings."""

    def __init__(
        self, folder: Path, name: str, supervisions: list[str] | None, texts: TextFiles, locator: Locator
    ) -> None:
        self.name, self._folder, self._supervisions = name, folder, supervisions
        self._texts, self._locator, self._set = texts, locator, _set_of(name)

    def describe(self) -> str:
        if self._supervisions is None:
            return "lhotse cuts"
        return "lhotse recordings, with " + (", ".join(self._supervisions) or "no supervisions")

    def _read(self, name: str, kind: type[T]) -> Iterator[tuple[str, T] | Row]:
        for source, record in json_records(self._folder, name, self._texts):
            if isinstance(record, str):
                yield faulty("", source, record, self._set)
                continue
            try:
                yield source, msgspec.convert(record, kind, strict=False)
            except msgspec.ValidationError as error:
                fault = "mixed cuts are not read" if "tracks" in record else str(error)
                yield faulty(str(record.get("id", "")), source, fault, self._set)

    def rows(self) -> Iterator[Row]:
        return self._cut_rows() if self._supervisions is None else self._recording_rows(self._supervisions)

    def _cut_rows(self) -> Iterator[Row]:
        for found in self._read(self.name, _Cut):
            if isinstance(found, Row):
                yield found
                continue
            source, cut = found
            whole = _Supervision(cut.id, cut.recording.id, 0.0, cut.duration, cut.channel)
            for supervision in cut.supervisions or [whole]:
                yield self._row(source, cut.recording, supervision, cut.start)

    def _recording_rows(self, manifests: list[str]) -> Iterator[Row]:
        recordings: dict[str, tuple[str, _Recording]] = {}
        for found in self._read(self.name, _Recording):
            if isinstance(found, Row):
                yield found
            elif (first := recordings.setdefault(found[1].id, found)) is not found:
                yield faulty(found[1].id, found[0], f"duplicate id: it repeats {first[0]}", self._set)
        unused = dict(recordings)
        for item in (item for name in manifests for item in self._read(name, _Supervision)):
            if isinstance(item, Row):
                yield item
            elif item[1].recording_id in recordings:
                unused.pop(item[1].recording_id, None)
                yield self._row(item[0], recordings[item[1].recording_id][1], item[1])
            else:
                yield faulty(
                    item[1].id, item[0], f"the recording {item[1].recording_id} is not in {self.name}", self._set
                )
        for source, recording in unused.values():
            if manifests:
                yield faulty(recording.id, source, "it has no supervision", self._set)
            else:
                channels = [channel for each in recording.sources for channel in each.channels]
                yield self._row(
                    source, recording, _Supervision(recording.id, recording.id, 0.0, recording.duration, channels)
                )

    def _row(self, source: str, recording: _Recording, supervision: _Supervision, offset: float = 0.0) -> Row:
        transforms = {transform.get("name") for transform in recording.transforms} - {"Resample"}
        if transforms:
            why = "speed copies, which --perturb-speed makes again" if transforms == {"Speed"} else "augmented copies"
            return Row(Segment(supervision.id, dropped=why), source, None, self._set)
        wanted = {supervision.channel} if isinstance(supervision.channel, int) else set(supervision.channel)
        file = next((each for each in recording.sources if wanted <= set(each.channels)), None)
        if file is None or file.type != "file":
            return faulty(supervision.id, source, "its channels do not lie in one audio file", self._set)
        try:
            path = self._locator.find(file.source, self.name) or self._locator.as_expected(file.source, self.name)
            alignment = {kind: list(map(_item, items)) for kind, items in (supervision.alignment or {}).items()}
        except (Ambiguous, msgspec.ValidationError) as error:
            return faulty(supervision.id, source, str(error), self._set)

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
        name, channel = recording.id, None
        if len(wanted) == 1 and sum(len(each.channels) for each in recording.sources) > 1:
            name, channel = f"{name}-ch{min(wanted)}", file.channels.index(min(wanted))
        return Row(segment, source, path, self._set, name, recording.duration, channel)


def _item(item: list[Any] | dict[str, Any]) -> AlignmentItem:
    fields = (
        [item.get(key) for key in ("symbol", "start", "duration", "score")]
        if isinstance(item, dict)
        else [*item, None][:4]
    )
    return msgspec.convert(fields, tuple[str, float, float, float | None])
