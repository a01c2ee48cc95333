"""LibriTTS and LibriTTS-R: `{set}/{speaker}/{chapter}/` with audio, a `.trans.tsv` and a `.book.tsv`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from khumbu.corpora.archives import Archive, chosen
from khumbu.corpora.corpus import Corpus, Entry, Segment
from khumbu.corpora.files import File, is_audio, printable, walk
from khumbu.corpora.pairing import Line, paired

_TRANSCRIPT, _BOOK, _SPEAKERS = ".trans.tsv", ".book.tsv", "SPEAKERS.txt"
_MD5 = {  # of LibriTTS, and of LibriTTS-R
    "dev-clean": ("0c3076c1e5245bb3f0af7d82087ee207", "2c1f5312914890634cc2d15783032ff3"),
    "dev-other": ("815555d8d75995782ac3ccd7f047213d", "62d3a80ad8a282b6f31b3904f0507e4f"),
    "test-clean": ("7bed3bdb047c4c197f1ad3bc412db59f", "4d373d453eb96c0691e598061bbafab7"),
    "test-other": ("ae3258249472a13b5abef2a816f733e4", "dbc0959d8bdb6d52200595cabc9995ae"),
    "train-clean-100": ("4a8c202b78fe1bc0c47916a98f3a2ea8", "6df668d8f5f33e70876bfa33862ad02b"),
    "train-clean-360": ("a84ef10ddade5fd25df69596a2767b2d", "382eb3e64394b3da6a559f864339b22c"),
    "train-other-500": ("7b181dd5ace343a5f38427999684aa6f", "a37a8e9f4fe79d20601639bf23d1add8"),
}


class LibriTts(Corpus):
    prefix = "libritts"
    top_folder = "LibriTTS"
    all_archives: ClassVar = {
        name: Archive(60, f"{name}.tar.gz", md5, f"LibriTTS/{name}") for name, (md5, _) in _MD5.items()
    }

    @property
    def folder(self) -> Path:
        return self._folder_named(self.top_folder)

    def sets_on_disk(self) -> list[str]:
        return self._subfolders()

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        return chosen(self.all_archives, sets, self.top_folder)

    def files(self, set_name: str) -> Iterator[File]:
        if (self.folder / _SPEAKERS).is_file():
            yield _SPEAKERS, (self.folder / _SPEAKERS).stat()
        for name, status in walk(self.folder, set_name):
            if is_audio(name) or name.endswith((_TRANSCRIPT, _BOOK)):
                yield name, status

    def entries(self, set_name: str) -> Iterator[Entry]:
        names = [name for name, _ in self.files(set_name)]
        rows = (line.split("|") for line in self._lines_if_there(_SPEAKERS) if not line.startswith(";"))
        genders = {row[0].strip(): row[1].strip() for row in rows if len(row) > 1}
        lines = (line for name in names if name.endswith(_TRANSCRIPT) for line in self._transcript(name, genders))
        return paired(names, lines)

    def _lines_if_there(self, name: str) -> Iterator[str]:
        return self.texts.lines(self.folder / name) if (self.folder / name).is_file() else iter(())

    def _transcript(self, name: str, genders: dict[str, str]) -> Iterator[Line]:
        book = map(str.split, self._lines_if_there(name.removesuffix(_TRANSCRIPT) + _BOOK))
        ratios = {words[0]: _number(words[-1]) for words in book if words}
        for number, line in enumerate(self.texts.lines(self.folder / name), 1):
            utterance, *texts = (field.strip() for field in line.strip().split("\t"))
            source, speaker = f"{printable(name)}:{number}", utterance.partition("_")[0]
            if len(texts) == 2:
                custom = {"orig_text": texts[0], "snr": ratios.get(utterance)}
                yield source, Segment(utterance, 0.0, None, texts[1], speaker, "English", genders.get(speaker), custom)
            elif utterance:
                yield source, Segment(utterance, fault=f"{source} does not have an id and two texts, parted by tabs")


class LibriTtsR(LibriTts):
    prefix = "libritts_r"
    top_folder = "LibriTTS_R"
    all_archives: ClassVar = {
        name: Archive(141, f"{name.replace('-', '_')}.tar.gz", md5, f"LibriTTS_R/{name}")
        for name, (_, md5) in _MD5.items()
    }


def _number(word: str) -> float | None:
    try:
        return value if math.isfinite(value := float(word)) else None
    except ValueError:
        return None
