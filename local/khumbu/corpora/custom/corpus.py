"""The reader of --recipe custom."""

import itertools
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from khumbu.corpora.corpus import Corpus, Entry, fingerprint_of, is_audio, printable, walk
from khumbu.corpora.custom.columns import NAMEABLE
from khumbu.corpora.custom.rows import ROLE_WORDS, role_of
from khumbu.digests import digest
from khumbu.errors import UserError
from khumbu.storage.atomic import write_atomically

if TYPE_CHECKING:
    from khumbu.corpora.custom.catalogue import Catalogue

_SETTINGS = (
    "corpus_format",
    "text_encoding",
    "allow_commands",
    "dev_fraction",
    "seed",
    *(f"{f}_column" for f in NAMEABLE),
)
_NAMES_SHOWN = 5


class _Overview(msgspec.Struct):
    """What every run must know of the corpus. It is kept, so that an unchanged corpus is not read again."""

    key: str
    sizes: dict[str, int]
    outside: list[str]  # audio that a walk of the folder does not come to
    awaited: list[str]  # places where a missing file may turn up, which is then read
    notices: list[str]
    format: int = 1


class CustomCorpus(Corpus):
    prefix = "custom"

    @property
    def _given(self) -> Path:
        if self.settings.corpus_dir is None:
            raise UserError(
                f"the {self.settings.recipe} recipe needs --corpus-dir: your corpus's folder, or its one table."
            )
        if not self.settings.corpus_dir.exists():
            raise UserError(f"--corpus-dir {self.settings.corpus_dir} is not a folder or a file.")
        return self.settings.corpus_dir

    @cached_property
    def folder(self) -> Path:
        return self._given if self._given.is_dir() else self._given.parent

    def reading_settings(self) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in _SETTINGS}

    def found_sets(self, may_write: bool) -> dict[str, tuple[str, ...]]:
        if may_write and self._overview != self._stored_overview() and self.work.root.exists():
            write_atomically(self.work.corpus_overview, msgspec.json.encode(self._overview))
        return {role: tuple(name for name in self._overview.sizes if role_of(name) == role) for role in ROLE_WORDS}

    def sets_on_disk(self) -> list[str]:
        return list(self._overview.sizes)

    def notices(self) -> list[str]:
        return self._overview.notices

    def reading_notices(self) -> list[str]:
        return []  # stage 0 has said them

    def files(self, set_name: str) -> Iterator[tuple[str, os.stat_result | None]]:
        """Those that `_key` does not already stand for."""
        for name in self._overview.outside:
            path = os.path.join(self.folder, name)
            yield name, os.stat(path) if os.path.isfile(path) else None

    def fingerprint(self, set_name: str) -> str:
        return digest([self._key, super().fingerprint("")])

    def utterance_seconds(self, set_name: str) -> Iterator[float]:
        from khumbu.corpora.survey import declared_seconds

        whole_files = []
        for entry in self.entries(set_name):
            for segment in entry.segments:
                if segment.end is not None or entry.path is None or entry.command:
                    yield max(0.0, (segment.end or 0.0) - segment.start)
                else:
                    whole_files.append(os.path.join(self.folder, entry.path))
        yield from declared_seconds(iter(whole_files))

    def entries(self, set_name: str) -> Iterator[Entry]:
        return self._read[0].entries(set_name)

    @cached_property
    def _key(self) -> str:
        """A table that is named directly may lie anywhere, so its folder is not looked over."""
        files = walk(self.folder) if self._given.is_dir() else [(self._given.name, self._given.stat())]
        return digest([fingerprint_of(files), self.reading_settings(), str(self.folder)])

    def _stored_overview(self) -> _Overview | None:
        try:
            return msgspec.json.decode(self.work.corpus_overview.read_bytes(), type=_Overview)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    @cached_property
    def _overview(self) -> _Overview:
        stored = self._stored_overview()
        if stored and stored.key == self._key and not any(map(os.path.isfile, stored.awaited)):
            return stored
        catalogue, awaited, notices = self._read
        sizes = catalogue.sizes()
        if not sizes:
            raise UserError(f"{self._given} lists no utterances.")
        files = (path for name in sizes for entry in catalogue.entries(name) for path in entry.files(str(self.folder)))
        is_walked = self._given.is_dir()
        outside = sorted({path for path in files if not is_walked or path.startswith(("/", ".")) or "/." in path})
        found = ", ".join(f"{name} ({size:,})" for name, size in sizes.items())
        if spare := [name for name in sizes if not role_of(name)]:
            notices = [*notices, f"used only if --train-sets, --dev-sets or --test-sets names them: {' '.join(spare)}"]
        return _Overview(self._key, sizes, outside, awaited, [*notices, f"the sets and their utterances: {found}"])

    @cached_property
    def _read(self) -> tuple["Catalogue", list[str], list[str]]:
        from khumbu.corpora.custom.catalogue import Catalogue
        from khumbu.corpora.custom.recognition import Recogniser

        only = None if self._given.is_dir() else self._given.name
        recogniser = Recogniser(self.folder, only, self.settings, self.texts)
        found = recogniser.recognise()
        catalogue = Catalogue(row for source in found.sources for row in source.rows())
        notices = [
            f"found {source.describe()}{'' if source.name == '.' else f' ({source.name})'}" for source in found.sources
        ]
        if len(notices) > 2 * _NAMES_SHOWN:
            notices[_NAMES_SHOWN:] = [f"and {len(notices) - _NAMES_SHOWN:,} more of the kind"]
        if found.left_out:
            notices.append(f"not read: {_some(iter(found.left_out))}")
        # A command's files cannot be told from the rest.
        if not only and not self.settings.allow_commands:
            audio = (printable(name) for name, _ in walk(self.folder) if is_audio(name))
            if unlisted := _some(catalogue.unlisted(audio)):
                notices.append(f"audio files that no usable row names, and that are left out: {unlisted}")
        notices += self.texts.notices() + catalogue.divide(self.settings.dev_fraction, self.settings.seed)
        return catalogue, sorted(recogniser.locator.awaited), notices


def _some(names: Iterator[str]) -> str:
    shown = ", ".join(itertools.islice(names, _NAMES_SHOWN))
    return f"{shown} and {more:,} more" if (more := sum(1 for _ in names)) else shown
