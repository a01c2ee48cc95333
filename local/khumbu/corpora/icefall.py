"""The corpus that a folder of icefall's fbank manifests describes, for --fbank-dir without --corpus-dir."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Corpus, Entry
from khumbu.corpora.cut_manifests import manifests_of_set, sets_in
from khumbu.corpora.files import File
from khumbu.corpora.options import ReadingOptions


class IcefallManifests(Corpus):
    prefix = "icefall"

    @property
    def folder(self) -> Path:
        assert self.options.fbank_dir
        return self.options.fbank_dir

    def sets_on_disk(self) -> list[str]:
        return sets_in(self.folder)

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        for name in sets:
            manifests_of_set(self.folder, self.options.prefix, name)
        return {}

    def files(self, set_name: str) -> Iterator[File]:
        for path in manifests_of_set(self.folder, self.options.prefix, set_name):
            yield str(path.relative_to(self.folder)), path.stat()

    def utterance_seconds(self, set_name: str) -> Iterator[float]:
        for entry in self.entries(set_name):
            for segment in entry.segments:
                yield (segment.end or entry.declared_seconds or 0.0) - segment.start

    def entries(self, set_name: str) -> Iterator[Entry]:
        from khumbu.corpora.custom.catalogue import Catalogue
        from khumbu.corpora.custom.lhotse_manifests import LhotseManifests
        from khumbu.corpora.custom.reading import Reading

        names = [name for name, _ in self.files(set_name)]
        rows = LhotseManifests(Reading(self.folder, ReadingOptions(sets_by_name=False), self.texts), names, None).rows()
        return Catalogue(replace(row, set=set_name) for row in rows).entries(set_name)
