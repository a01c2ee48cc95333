"""A WebDataset shard: a tar in which the files of an utterance lie together, and differ only in their endings."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from khumbu.corpora.custom.columns import require_named
from khumbu.corpora.custom.embedded import EmbeddedRows
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row, faulty
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES
from khumbu.corpora.files import is_audio, printable
from khumbu.corpora.members import Member, bytes_of, tar_members
from khumbu.errors import UserError
from khumbu.storage.json_stream import require_shallow

_TEXTS = (".txt", ".text", ".lab", ".wrd", ".transcript")


class WebDatasetShard:
    def __init__(self, reading: Reading, name: str) -> None:
        self.name, self._reading, self._path = name, reading, reading.folder / name

    def describe(self) -> str:
        return "a WebDataset shard"

    def rows(self) -> Iterator[Row]:
        make_row, seen = EmbeddedRows(self._reading, self.name), set[str]()
        stray, has_text = "", False
        members = (
            (printable(name), each) for name, each in tar_members(self._path) if os.path.basename(name)[0] != "."
        )
        for number, (key, group) in enumerate(
            itertools.groupby(members, lambda pair: re.sub(r"\.[^/]*$", "", pair[0]))
        ):
            own, source = [member for _, member in group], f"{self.name}, {key}"
            if key in seen:
                raise UserError(f"the files of {key} lie apart in {self._path}, so it is no WebDataset. Unpack it.")
            seen.add(key)
            if len(audio := [member for member in own if is_audio(member.ending)]) != 1:
                stray = stray or (key + own[0].ending) * (not audio)
                yield faulty(key, source, f"it has {len(audio)} audio files, not one")
                continue
            try:
                record = self._record(own, source)
            except ValueError as error:
                yield faulty(key, source, f"its text or its JSON cannot be taken: {error}")
                continue
            if not number:
                require_named(make_row.columns_of(tuple(record)), list(record), self._reading.options, str(self._path))
            yield (row := make_row(number, record, audio[0], key.removeprefix("./").replace("/", "-")))
            has_text |= bool(row.segment.text)
        if stray and not has_text:
            raise UserError(
                f"{self._path} is no WebDataset: {stray} belongs to no clip, and may have their text. Unpack it."
            )

    def _record(self, members: list[Member], source: str) -> dict[str, Any]:
        record: dict[str, Any] = {}
        if sum(member.ending in _TEXTS for member in members) > 1:
            raise ValueError("it has several files of text")
        for member in (each for each in members if each.ending in (".json", *_TEXTS)):
            if member.size > MAX_TRANSCRIPT_BYTES:
                raise UserError(f"{source}{member.ending} is over the limit of {MAX_TRANSCRIPT_BYTES >> 20} MiB.")
            data = bytes_of(self._path, member)
            if member.ending == ".json":
                require_shallow(data, source)
                json.dumps(
                    found := json.loads(data), ensure_ascii=False
                ).encode()  # an escape may give half a character
                record = (found if isinstance(found, dict) else {}) | record
            else:
                record["text"] = " ".join(data.decode("utf-8-sig").split())
        return record
