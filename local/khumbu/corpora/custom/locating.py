"""Finding the audio file that a table means, however its path was written."""

import os
import re
import unicodedata
from functools import cached_property
from pathlib import Path

from khumbu.corpora.corpus import is_audio, walk

_USUAL_FOLDERS = ("clips", "wavs", "wav", "audio")
_FOLDERS_ABOVE = 3  # Kaldi's and lhotse's paths start at the recipe, above data/train/


class Ambiguous(Exception):
    pass


def _comparable(path: str) -> list[str]:
    """Windows ignores case, macOS decomposes accents, and tables leave out extensions."""
    path = unicodedata.normalize("NFC", path).casefold()
    return [
        part for part in (path.rpartition(".")[0] if is_audio(path) else path).split("/") if part not in ("", ".", "..")
    ]


class Locator:
    def __init__(self, folder: Path) -> None:
        self._folder, self._prefix = folder, os.path.join(folder, "")

    def find(self, written: str, table: str) -> str | None:
        """Relative to the corpus if the file is in it, else absolute. `table` is where the path was written."""
        path = written.removeprefix("file://").replace("\\", "/")
        beside = os.path.dirname(os.path.join(self._folder, table))
        near = [beside, str(self._folder), *(os.path.join(beside, name) for name in _USUAL_FOLDERS)]
        direct = [os.path.join(base, name) for name in (written, path, f"{path}.wav") for base in near]
        above = [os.path.join(beside, "../" * steps, path) for steps in range(1, _FOLDERS_ABOVE + 1)]
        is_absolute = bool(re.match(r"/|~|[A-Za-z]:/", path))
        return (
            self._first_file([*direct, os.path.expanduser(path)] if is_absolute else direct)
            or self._by_ending(path, is_absolute, os.path.dirname(table))
            or self._first_file(above)
        )

    def as_expected(self, written: str, table: str) -> str:
        """Where a file that was not found should have been."""
        return self._relative(os.path.join(self._folder, os.path.dirname(table), written.replace("\\", "/")))

    def _first_file(self, candidates: list[str]) -> str | None:
        return next((self._relative(path) for path in map(os.path.normpath, candidates) if os.path.isfile(path)), None)

    def _relative(self, path: str) -> str:
        return os.path.normpath(path).removeprefix(self._prefix)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name, _ in walk(self._folder):
            if is_audio(name):
                index.setdefault(_comparable(name)[-1], []).append(name)
        return index

    def _by_ending(self, path: str, is_absolute: bool, table_folder: str) -> str | None:
        """A file whose path ends with the written one, or, for a path of another machine, the other way round.

        Sharing only a name is not enough: `anna/1.wav` must never be taken for `ben/1.wav`.
        """
        wanted = _comparable(path)
        fits: dict[tuple[int, bool, bool], list[str]] = {}
        for name in self._by_stem.get(wanted[-1], ()) if wanted else ():
            parts = _comparable(name)
            is_near = name.startswith(os.path.join(table_folder, ""))
            own = parts[len(_comparable(table_folder)) :] if is_near else parts
            if parts[-len(wanted) :] == wanted or (is_absolute and wanted[-len(own) :] == own):
                same_kind = name.lower().endswith(path.lower().rpartition(".")[2])
                fits.setdefault((min(len(own), len(wanted)), is_near, same_kind), []).append(name)
        if not fits:
            return None
        best = fits[max(fits)]
        if len(best) > 1:
            raise Ambiguous(f"{path} could be {best[0]} or {best[1]}")
        return best[0]
