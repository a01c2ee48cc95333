"""Seeded train, dev and test sets for a corpus that has none of its own."""

import heapq
import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Corpus, Entry, walk
from khumbu.corpora.pairing import Line, paired
from khumbu.digests import rank
from khumbu.errors import UserError, did_you_mean

SETS = TRAIN, DEV, TEST = "train", "dev", "test"


class UndividedCorpus(Corpus):
    """Dev and test are the two ends of a seeded order of the ids, so added recordings move few others."""

    @abstractmethod
    def all_entries(self) -> Iterable[Entry]: ...

    @abstractmethod
    def check_layout(self) -> None: ...

    def ids(self) -> Iterator[str]:
        """Those that may be held out."""
        return (entry.id for entry in self.all_entries() if entry.path and not entry.segments[0].fault)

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
        return {name: getattr(self.settings, name) for name in ("dev_fraction", "test_fraction", "seed")}

    def fingerprint(self, set_name: str) -> str:
        return super().fingerprint("")

    def entries(self, set_name: str) -> Iterator[Entry]:
        return (entry for entry in self.all_entries() if self.set_of(entry.id) == set_name)

    def utterance_seconds(self, set_name: str) -> Iterator[float]:
        from khumbu.corpora.survey import declared_seconds

        return declared_seconds(str(self.folder / entry.path) for entry in self.entries(set_name) if entry.path)

    def set_of(self, name: str) -> str:
        return self._held_out.get(name, TRAIN)

    @cached_property
    def _held_out(self) -> dict[str, str]:
        settings, count = self.settings, sum(1 for _ in self.ids())
        dev, test = (f and max(1, round(f * count)) for f in (settings.dev_fraction, settings.test_fraction))
        if not count:
            faults = (segment.fault for entry in self.all_entries() for segment in entry.segments)
            raise UserError(f"{self.folder} has no usable utterance: {next(faults, 'it lists none')}.")
        if dev + test >= count:
            raise UserError(
                f"{self.folder} has {count} usable utterances, which leaves none to train on. "
                'Lower --dev-fraction and --test-fraction, or give --dev-sets "" and --test-sets "".'
            )
        ends = (DEV, heapq.nlargest, dev), (TEST, heapq.nsmallest, test)
        return {
            name: set_name
            for set_name, end, size in ends
            for name in end(int(size), self.ids(), key=lambda name: rank(name, settings.seed))
        }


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

    def files(self, set_name: str) -> Iterator[tuple[str, os.stat_result | None]]:
        yield self.transcript, (self.folder / self.transcript).stat()
        yield from walk(self.folder, self.audio_folder)

    def all_entries(self) -> Iterator[Entry]:
        return paired((name for name, _ in self.files("")), self.lines())
