"""Finding the audio file that a table means, however its path was written."""

import os
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from pathlib import Path

from khumbu.corpora.custom.set_names import role_word
from khumbu.corpora.files import is_audio, walk

_USUAL_FOLDERS = ("clips", "wavs", "wav", "audio")
_REMEMBERED = 4096
_FOLDERS_ABOVE = 3  # Kaldi's and lhotse's paths start at the recipe, above data/train/


class Ambiguous(Exception):
    pass


def _comparable(path: str) -> list[str]:
    """Windows ignores case, macOS decomposes accents, and tables leave out extensions."""
    path = unicodedata.normalize("NFC", path).casefold()
    stem = path.rpartition(".")[0] if is_audio(path) else path
    return [part for part in stem.split("/") if part not in ("", ".", "..")]


def _maybe_set(path: str) -> str | None:
    return next(filter(role_word, path.split("/")[:-1]), None)


class Locator:
    """Paths are relative to the corpus if the file is in it, else absolute. `table` is where one was written."""

    def __init__(self, folder: Path) -> None:
        self.texts: set[str] = set()  # the files of text that tables name
        self._folder, self._prefix = str(folder), os.path.join(folder, "")
        self._real, self._root = dict[str, str](), os.path.join(os.path.realpath(folder), "")
        self.awaited: set[str] = set()  # places outside the corpus where a missing file may yet turn up
        # Many rows of a table name one recording.
        self.find, self.without_links = lru_cache(_REMEMBERED)(self._find), lru_cache(_REMEMBERED)(self._without_links)

    def _find(self, written: str, table: str) -> str | None:
        path = written.removeprefix("file://").replace("\\", "/")
        if is_absolute := bool(re.match(r"/|~/|[A-Za-z]:/|[${][\w{}]+/", path)):
            found = self._first_file([written, os.path.expanduser(path)])
            found = found and (self._own_copy(found) or found)
        else:
            beside = os.path.join(self._folder, os.path.dirname(table))
            near = (beside, self._folder, *(f"{beside}/{name}" for name in _USUAL_FOLDERS))
            found = self._first_file(f"{base}/{name}" for name in (written, path, f"{path}.wav") for base in near)
        return found or self._by_ending(path, is_absolute, table) or self._first_file(self._above(path, table))

    def names_a_file(self, cell: str, table: str) -> bool:
        try:
            return bool(cell and len(cell) < 1000 and self.find(cell, table))
        except Ambiguous:
            return True

    def locate(self, written: str, table: str) -> str:
        """For a file that is not found, where it should have been."""
        if found := self.find(written, table):
            return found
        path = written.replace("\\", "/")
        self.awaited.update(map(os.path.normpath, self._above(path, table)))
        return self._relative(os.path.join(self._folder, os.path.dirname(table), path))

    def locate_text(self, written: str, table: str) -> str:
        path = os.path.expanduser(written.replace("\\", "/"))
        places = [os.path.join(self._folder, os.path.dirname(table), path), os.path.join(self._folder, path)]
        if not (found := self._first_file(places)):
            self.awaited.update(map(os.path.normpath, places))
        self.texts.add(found := found or self._relative(places[0]))
        return found

    def _without_links(self, path: str) -> str:
        """So that a file has one name, though links to folders or within the corpus give it more."""
        if (folder := os.path.dirname(whole := os.path.join(self._folder, path))) not in self._real:
            self._real[folder] = os.path.realpath(folder)
        root = self._root
        if (
            os.path.islink(whole)
            and (real := os.path.realpath(whole)).startswith(root)
            and "/." not in real[len(root) - 1 :]
        ):
            return real.removeprefix(root)
        return os.path.join(self._real[folder], os.path.basename(path)).removeprefix(root)

    def _above(self, path: str, table: str) -> list[str]:
        beside = os.path.join(self._folder, os.path.dirname(table))
        return [os.path.join(beside, "../" * steps, path) for steps in range(1, _FOLDERS_ABOVE + 1)]

    def _first_file(self, candidates: Iterable[str]) -> str | None:
        existing = (path for path in map(os.path.normpath, candidates) if os.path.isabs(path) and os.path.isfile(path))
        return next(map(self._relative, existing), None)

    def _relative(self, path: str) -> str:
        return os.path.normpath(path).removeprefix(self._prefix)

    def _own_copy(self, path: str) -> str | None:
        """A copied corpus's tables still name the original's files."""
        parts = path.split("/") if path.startswith("/") else []
        copy = self._first_file([self._prefix + "/".join(parts[start:]) for start in range(1, len(parts))])
        if not copy:
            return None
        ours, theirs = self._prefix + copy, path
        is_same = os.path.getsize(ours) == os.path.getsize(theirs) and _middle(ours) == _middle(theirs)
        return copy if is_same else None

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name, _ in walk(Path(self._folder)):
            if is_audio(name):
                index.setdefault(_comparable(name)[-1], []).append(name)
        return index

    @cached_property
    def _places_with_audio(self) -> tuple[set[str], set[str | None]]:
        """Folders with audio at any depth, and the sets that those name."""
        folders = {os.path.dirname(name) for names in self._by_stem.values() for name in names}
        above = {"/".join(folder.split("/")[:depth]) for folder in folders for depth in range(folder.count("/") + 2)}
        return above, {_maybe_set(f"{folder}/") for folder in folders}

    def _by_ending(self, path: str, is_absolute: bool, table: str) -> str | None:
        """A file whose path ends with the written one, or, for a path of another machine, the other way round.

        Sharing a name is not enough: `anna/1.wav` is never taken for `ben/1.wav`, and a table that has
        audio of its own, in its folder or its set's, never gets another's.
        """
        wanted, home, own_set = (
            _comparable(path),
            os.path.dirname(table),
            _maybe_set(table) or role_word(os.path.basename(table)),
        )
        folders, sets = self._places_with_audio
        home = home if home in folders else ""
        fits: dict[tuple[int, bool], list[str]] = {}
        for name in self._by_stem.get(wanted[-1], ()) if wanted else ():
            if not name.startswith(os.path.join(home, "")) or (
                own_set and own_set in sets and _maybe_set(name) != own_set
            ):
                continue
            parts = _comparable(name)
            own = parts[len(_comparable(home)) :]
            if parts[-len(wanted) :] == wanted or (is_absolute and wanted[-len(own) :] == own):
                same_kind = name.lower().endswith(path.lower().rpartition(".")[2])
                fits.setdefault((min(len(own), len(wanted)), same_kind), []).append(name)
        if not fits:
            return None
        best = fits[max(fits)]
        if len(best) > 1:
            raise Ambiguous(f"{path} could be {best[0]} or {best[1]}")
        return best[0]


def _middle(path: str) -> bytes:
    with open(path, "rb") as file:
        file.seek(os.path.getsize(path) // 2)
        return file.read(4096)
