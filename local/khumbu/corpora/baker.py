"""Baker (BZNSYP): `Wave/`, and a file of line pairs: an id with its marked-up text, then its pinyin."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Entry, Segment, walk
from khumbu.corpora.division import UndividedCorpus
from khumbu.corpora.pairing import Line, paired
from khumbu.errors import UserError
from khumbu.text.normalize import strip_prosody

ARCHIVE = Archive(
    "https://huggingface.co/openspeech/BZNSYP/resolve/main",
    "BZNSYP.tar.bz2",
    "5e771051f90732c789ad50a4a39fa5104f53b47355ec487cdd2cb7d06ee969d8",
    "BZNSYP",
)
_LABELS, _AUDIO = "ProsodyLabeling/000001-010000.txt", "Wave"


class Baker(UndividedCorpus):
    prefix = "baker_zh"

    @property
    def folder(self) -> Path:
        return self._folder_named(ARCHIVE.folder)

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        self.check_set_names(sets)
        return {self.prefix: ARCHIVE}

    def check_layout(self) -> None:
        self.require(_LABELS, _AUDIO)

    def files(self, set_name: str) -> Iterator[tuple[str, os.stat_result | None]]:
        yield _LABELS, (self.folder / _LABELS).stat()
        yield from walk(self.folder, _AUDIO)

    def all_entries(self) -> Iterator[Entry]:
        return paired((name for name, _ in self.files("")), list(self._lines()))

    def _lines(self) -> Iterator[Line]:
        """Lines are told apart by their form, so that a missing one shifts nothing."""
        custom: dict[str, str] | None = None
        for number, line in enumerate(map(str.strip, self.texts.lines(self.folder / _LABELS)), 1):
            if found := re.fullmatch(r"([0-9]+)(?:\s+(.*))?", line):
                text = found[2] or ""
                custom = {"normalized_text": strip_prosody(text)}
                segment = Segment(found[1], text=text, language="Chinese", gender="female", custom=custom)
                yield f"{_LABELS}:{number}", segment
            elif line and (custom is None or "pinyin" in custom):
                raise UserError(f"{self.folder / _LABELS}:{number}: expected an id and its text.")
            elif line and custom:
                custom["pinyin"] = line
