"""The reader of --recipe combined: the cuts of other work directories, as those have selected and scored them."""

from collections.abc import Iterator
from pathlib import Path

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Corpus, Entry, Segment
from khumbu.corpora.custom.rows import Row
from khumbu.corpora.custom.set_names import ROLE_WORDS
from khumbu.corpora.fields import plain_values
from khumbu.corpora.files import File, FilesState
from khumbu.digests import digest
from khumbu.errors import UserError, did_you_mean
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.table.parts import JOINT


class CombinedCorpus(Corpus):
    prefix = "combined"
    may_hold_copies = has_fields = True

    @property
    def folder(self) -> Path:
        return Path("/")  # manifests hold absolute paths

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        self.check_on_disk(sets)
        return {}

    def check_on_disk(self, sets: tuple[str, ...]) -> None:
        for name in (name for name in sets if name not in self.earlier.parts):
            raise UserError(f"no part has a set {name}.{did_you_mean(name, self.earlier.parts)}")

    def sets_on_disk(self) -> list[str]:
        return list(self.earlier.parts)

    def found_sets(self) -> dict[str, tuple[str, ...]]:
        return {
            role: tuple(name for name, each in self.earlier.parts.items() if each.role == role) for role in ROLE_WORDS
        }

    def files(self, set_name: str) -> Iterator[File]:
        return iter(())

    def state(self, set_name: str) -> FilesState:
        chosen = [each for name, each in self.earlier.parts.items() if set_name in (name, "")]
        return FilesState(digest([(str(each.cuts()), each.language) for each in chosen]), "")

    def utterance_seconds(self, set_name: str) -> Iterator[float]:
        return (cut.supervisions[0].duration for cut in self._cuts(set_name))

    def entries(self, set_name: str) -> Iterator[Entry]:
        from khumbu.corpora.custom.catalogue import Catalogue

        return Catalogue(self._row(set_name, cut) for cut in self._cuts(set_name)).entries(set_name)

    def _cuts(self, set_name: str) -> Iterator[Cut]:
        manifest, left_out = self.earlier.parts[set_name].cuts()[0], self.earlier.parts[set_name].left_out()
        return (cut for cut in jsonl.read(manifest, Cut) if cut.speed == 1 and cut.id not in left_out)

    def _row(self, set_name: str, cut: Cut) -> Row:
        part, own, recording = set_name.partition(JOINT)[0], cut.supervisions[0], cut.recording
        start = round(cut.start + own.start, 8)
        segment = Segment(
            f"{part}{JOINT}{cut.id}",
            start,
            None if not start and own.duration == recording.duration else round(start + own.duration, 8),
            own.text,
            None if own.speaker in (None, "", "N/A") else f"{part}{JOINT}{own.speaker}",
            own.language or self.earlier.parts[set_name].language,
            own.gender,
            (own.custom or {}) | plain_values(cut.custom) | {"part": part},
            own.alignment,
        )
        return Row(segment, cut.id, recording.sources[0].source, set_name, f"{part}{JOINT}{recording.id}")
