"""MUSAN: music, speech and noise to mix into training batches. It goes through stages 0 to 4 beside the corpus."""

from collections.abc import Iterator
from pathlib import Path

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Corpus, Entry, Segment
from khumbu.corpora.files import File, is_audio, printable, walk
from khumbu.errors import UserError

PARTS = ("music", "speech", "noise")
ARCHIVE = Archive(17, "musan.tar.gz", "0c472d4fc0c5141eca47ad1ffeb2a7df", "musan")
_ANNOTATIONS = "ANNOTATIONS"


class Musan(Corpus):
    prefix = "musan"
    windows = (10.0, 5.0)

    @property
    def folder(self) -> Path:
        return self._folder_named(ARCHIVE.folder)

    def sets_on_disk(self) -> list[str]:
        return [part for part in PARTS if (self.folder / part).is_dir()]

    def check_on_disk(self, sets: tuple[str, ...]) -> None:
        if not self.sets_on_disk():
            raise UserError(f"--musan-dir {self.options.corpus_dir} holds no music, speech or noise folder.")

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        return {self.prefix: ARCHIVE}

    def files(self, set_name: str) -> Iterator[File]:
        return (file for file in walk(self.folder, set_name) if is_audio(file[0]) or file[0].endswith(_ANNOTATIONS))

    def entries(self, set_name: str) -> Iterator[Entry]:
        names = [name for name, _ in self.files(set_name)]
        annotations = {
            words[0]: words
            for name in names
            if set_name == "music" and name.endswith(_ANNOTATIONS)
            for line in self.texts.lines(self.folder / name)
            if len(words := line.split()) >= 4
        }
        paths: dict[str, str] = {}
        for name in map(printable, filter(is_audio, names)):
            segment = Segment(Path(name).stem)
            if fields := annotations.get(segment.id):
                segment.speaker, segment.custom = (
                    fields[3],
                    {"genres": fields[1].split(","), "vocals": fields[2] == "Y"},
                )
            if paths.setdefault(segment.id, name) == name:
                yield Entry(segment.id, name, [segment])
            else:
                segment.fault = f"duplicate id: {name} repeats {paths[segment.id]}"
                yield Entry(name, None, [segment])
