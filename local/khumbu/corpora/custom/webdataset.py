"""A WebDataset shard: a tar in which the files of an utterance lie together, and differ only in their endings."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from khumbu.corpora.custom.embedded import KEY, Embedded
from khumbu.corpora.custom.json_records import cells_of
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.records import Record
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES
from khumbu.corpora.files import is_audio, printable
from khumbu.corpora.members import Member, bytes_of, tar_members
from khumbu.errors import UserError
from khumbu.storage.json_stream import require_shallow

_TEXTS = (".txt", ".text", ".lab", ".wrd", ".transcript")


class WebDatasetShard(Embedded):
    form = "a WebDataset shard"

    def __init__(self, reading: Reading, name: str) -> None:
        super().__init__(reading, name, KEY)
        self.names = list(next((record.cells for record in self.records() if not record.fault), ()))
        self.columns = self.recognise(self.names)

    def records(self) -> Iterator[Record]:
        stray, has_text, seen = "", False, set[str]()
        members = ((printable(name), each) for name, each in tar_members(self.path) if os.path.basename(name)[0] != ".")
        for key, group in itertools.groupby(members, lambda pair: re.sub(r"\.[^/]*$", "", pair[0])):
            own, source = [member for _, member in group], f"{self.name}, {key}"
            if key in seen:
                raise UserError(f"the files of {key} lie apart in {self.path}, so it is no WebDataset. Unpack it.")
            seen.add(key)
            cells = {KEY: key.removeprefix("./").replace("/", "-")}
            try:
                if len(audio := [member for member in own if is_audio(member.ending)]) != 1:
                    stray = stray or (key + own[0].ending if not audio else "")
                    raise ValueError(f"it has {len(audio)} audio files, not one")
                record = self._record(own, source)
            except ValueError as error:
                yield Record(source, cells, f"it cannot be taken: {error}")
            else:
                has_text = has_text or "text" in self.recognise(list(record))
                yield Record(source, dict(cells_of(record)) | cells, "", audio[0], record)
        if stray and not has_text:
            raise UserError(
                f"{self.path} is no WebDataset: {stray} belongs to no clip, and may have their text. Unpack it."
            )

    def _record(self, members: list[Member], source: str) -> dict[str, Any]:
        record: dict[str, Any] = {}
        if sum(member.ending in _TEXTS for member in members) > 1:
            raise ValueError("it has several files of text")
        for member in (each for each in members if each.ending in (".json", *_TEXTS)):
            if member.size > MAX_TRANSCRIPT_BYTES:
                raise UserError(f"{source}{member.ending} is over the limit of {MAX_TRANSCRIPT_BYTES >> 20} MiB.")
            data = bytes_of(self.path, member)
            if member.ending == ".json":
                require_shallow(data, source)
                found = json.loads(data)
                json.dumps(found, ensure_ascii=False).encode()  # an escape may give half a character
                record = (found if isinstance(found, dict) else {}) | record
            else:
                record["text"] = " ".join(data.decode("utf-8-sig").split())
        return record
