"""LJ Speech: `metadata.csv`, with id|text|normalised text on each line, and `wavs/`."""

import os
from collections.abc import Iterator
from pathlib import Path

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Entry, Segment, walk
from khumbu.corpora.division import UndividedCorpus
from khumbu.corpora.pairing import Line, paired

ARCHIVE = Archive(
    "https://data.keithito.com/data/speech", "LJSpeech-1.1.tar.bz2", "c4763be9595ddfa79c2fc6eaeb3b6c8e", "LJSpeech-1.1"
)
_METADATA, _AUDIO = "metadata.csv", "wavs"


class LjSpeech(UndividedCorpus):
    prefix = "ljspeech"

    @property
    def folder(self) -> Path:
        return self._folder_named(ARCHIVE.folder)

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        self.check_set_names(sets)
        return {self.prefix: ARCHIVE}

    def check_layout(self) -> None:
        self.require(_METADATA, _AUDIO)

    def files(self, set_name: str) -> Iterator[tuple[str, os.stat_result | None]]:
        yield _METADATA, (self.folder / _METADATA).stat()
        yield from walk(self.folder, _AUDIO)

    def all_entries(self) -> Iterator[Entry]:
        return paired((name for name, _ in self.files("")), self._lines())

    def _lines(self) -> Iterator[Line]:
        """The file is no CSV: its quotation marks are part of the text."""
        for number, line in enumerate(self.texts.lines(self.folder / _METADATA), 1):
            name, *texts = (field.strip() for field in line.strip().rstrip("|").split("|"))
            source = f"{_METADATA}:{number}"
            if len(texts) in (1, 2):
                custom = {"normalized_text": texts[-1]}
                yield source, Segment(name, text=texts[0], language="English", gender="female", custom=custom)
            elif name:
                yield source, Segment(name, fault=f"{source} is not of the form id|text|normalised text")
