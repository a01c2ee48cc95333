"""Seeded train, dev and test sets for a corpus that has none of its own."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import POOL, SETS, Corpus, Division, Entry, Quota
from khumbu.corpora.files import File, FilesState, walk
from khumbu.corpora.lengths import declared_seconds
from khumbu.corpora.pairing import Line, paired
from khumbu.errors import UserError, did_you_mean


class UndividedCorpus(Corpus):
    """Dev and test start as the two ends of a seeded order of the ids."""

    @abstractmethod
    def check_layout(self) -> None: ...

    def sets_on_disk(self) -> list[str]:
        return list(SETS)

    def check_on_disk(self, sets: tuple[str, ...]) -> None:
        self.check_layout()
        self.check_set_names(sets)

    def check_set_names(self, sets: tuple[str, ...]) -> None:
        for name in sets:
            if name not in SETS:
                raise UserError(f"{self.prefix} has no set {name}.{did_you_mean(name, SETS)}")

    def division_settings(self) -> dict[str, Any]:
        return {name: getattr(self.options, name) for name in ("dev_fraction", "test_fraction", "seed")}

    def division(self) -> Division:
        dev, test = self.options.dev_fraction, self.options.test_fraction
        return Division((Quota(dev, from_the_end=True, at_least=1), Quota(test, at_least=1)), by_utterance=True)

    def state(self, set_name: str) -> FilesState:
        return super().state(POOL)

    def utterance_seconds(self, set_name: str) -> Iterator[float]:
        return declared_seconds(str(self.folder / entry.path) for entry in self.entries(set_name) if entry.path)


class OneTranscript(UndividedCorpus):
    """An archive with a folder of audio files, and one file of all their texts."""

    transcript: ClassVar[str]
    audio_folder: ClassVar[str]
    archive: ClassVar[Archive]

    @abstractmethod
    def lines(self) -> Iterator[Line]: ...

    @property
    def folder(self) -> Path:
        return self._folder_named(self.archive.folder)

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        self.check_set_names(sets)
        return {self.prefix: self.archive}

    def check_layout(self) -> None:
        self.require(self.transcript, self.audio_folder)

    def files(self, set_name: str) -> Iterator[File]:
        yield self.transcript, (self.folder / self.transcript).stat()
        yield from walk(self.folder, self.audio_folder)

    def entries(self, set_name: str) -> Iterator[Entry]:
        return paired((name for name, _ in self.files(POOL)), self.lines())
