"""AISHELL-1: `wav/{set}/{speaker}/`, and one transcript of words for all the sets."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from khumbu.corpora.archives import Archive, chosen
from khumbu.corpora.corpus import Corpus, Entry, Segment
from khumbu.corpora.files import File, is_audio, walk
from khumbu.corpora.pairing import Line, paired
from khumbu.errors import UserError

ARCHIVE = Archive(33, "data_aishell.tgz", "2f494334227864a8a8fec932999db9d8", "data_aishell", inner="wav/*.tar.gz")
_TRANSCRIPT, _AUDIO = "transcript/aishell_transcript_v0.8.txt", "wav"
_SPEAKER_IN_AN_ID = slice(6, 11)


class Aishell(Corpus):
    prefix = "aishell"

    @property
    def folder(self) -> Path:
        return self._folder_named(ARCHIVE.folder)

    def sets_on_disk(self) -> list[str]:
        return self._subfolders(_AUDIO)

    def check_on_disk(self, sets: tuple[str, ...]) -> None:
        self.require(_TRANSCRIPT, _AUDIO)
        if not self.sets_on_disk() and any(self.folder.glob(ARCHIVE.inner)):
            raise UserError(f"the speakers' archives in {self.folder / _AUDIO} are still packed. Unpack them there.")
        super().check_on_disk(sets)

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        chosen(dict.fromkeys(("train", "dev", "test"), ARCHIVE), sets, "AISHELL")
        return {self.prefix: ARCHIVE}

    def files(self, set_name: str) -> Iterator[File]:
        yield _TRANSCRIPT, (self.folder / _TRANSCRIPT).stat()
        yield from walk(self.folder, f"{_AUDIO}/{set_name}")

    def entries(self, set_name: str) -> Iterator[Entry]:
        names = [name for name, _ in self.files(set_name) if is_audio(name)]
        speakers = {path.stem: path.parent.name for path in map(PurePosixPath, names)}
        return paired(names, self._lines(speakers), untranscribed="audio that the corpus leaves untranscribed")

    def _lines(self, speakers: dict[str, str]) -> Iterator[Line]:
        """A line without audio belongs to the set that has its speaker."""
        present = set(speakers.values())
        for number, line in enumerate(self.texts.lines(self.folder / _TRANSCRIPT), 1):
            name, *words = line.split() or [""]
            if (speaker := speakers.get(name, name[_SPEAKER_IN_AN_ID])) in present:
                text = "".join(unicodedata.normalize("NFKC", c) if c.isalpha() else c for c in "".join(words)).upper()
                yield f"{_TRANSCRIPT}:{number}", Segment(name, text=text, speaker=speaker, language="Chinese")
