"""The demo's corpus: synthetic speech in LibriSpeech's layout, made by stage 0."""

from collections.abc import Iterator
from pathlib import Path

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Entry
from khumbu.corpora.librispeech import LibriSpeech
from khumbu.errors import UserError, did_you_mean

# espeak-ng's variants. No voice is in two sets, so dev and test speakers are unseen.
VOICES = {
    "train": ("m1", "f1", "m2", "f2", "m4", "f4", "m7", "f5"),
    "dev": ("m6",),
    "test": ("m3", "f3"),
}
HELD_OUT_UTTERANCES = {"dev": 8, "test": 12}


class DemoCorpus(LibriSpeech):
    prefix = "demo"
    is_synthesised = True

    @property
    def folder(self) -> Path:
        return super().folder if self.options.corpus_dir else self.earlier.downloads / "synthetic"

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        for name in (name for name in sets if name not in VOICES):
            raise UserError(f"the demo has no set {name}.{did_you_mean(name, VOICES)}")
        return {}

    def entries(self, set_name: str) -> Iterator[Entry]:
        for entry in super().entries(set_name):
            for segment in () if self.options.corpus_dir else entry.segments:
                segment.custom = {"synthetic": True}
            yield entry

    def notices(self) -> list[str]:
        return [] if self.options.corpus_dir else ["the demo's corpus is synthetic speech, made by espeak-ng"]
