"""The demo's corpus: synthetic speech in LibriSpeech's layout, made by stage 0."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from khumbu.corpora.corpus import Entry
from khumbu.corpora.librispeech import LibriSpeech
from khumbu.engine.task import Step
from khumbu.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from khumbu.engine.stage import Stage

# espeak-ng's variants. No voice is in two sets, so dev and test speakers are unseen.
VOICES = {
    "train": ("m1", "f1", "m2", "f2", "m4", "f4", "m7", "f5"),
    "dev": ("m6",),
    "test": ("m3", "f3"),
}
_HELD_OUT_UTTERANCES = {"dev": 8, "test": 12}


class DemoCorpus(LibriSpeech):
    prefix = "demo"

    @property
    def folder(self) -> Path:
        return super().folder if self.settings.corpus_dir else self.work.download / "synthetic"

    def check_can_get(self, sets: tuple[str, ...], stage: "Stage") -> None:
        """It needs no network."""

    def getting_steps(self, sets: tuple[str, ...], stage: "Stage") -> Iterator[Step]:
        tasks = []
        for name in sets:
            if name not in VOICES:
                raise UserError(f"the demo has no set {name}.{did_you_mean(name, VOICES)}")
            count = _HELD_OUT_UTTERANCES.get(name, self.settings.demo_utterances)
            tasks.append(
                stage.task(
                    f"synthetic/{name}",
                    name,
                    "khumbu.corpora.synthesis:synthesize_set",
                    settings={"demo_utterances": count} | stage.pick("seed"),
                    params={"set": name, "folder": self.work.relative(self.folder)},
                )
            )
        yield Step(tasks, on_driver=True)

    def entries(self, set_name: str) -> Iterator[Entry]:
        for entry in super().entries(set_name):
            for segment in () if self.settings.corpus_dir else entry.segments:
                segment.custom = {"synthetic": True}
            yield entry

    def notices(self) -> list[str]:
        return [] if self.settings.corpus_dir else ["the demo's corpus is synthetic speech, made by espeak-ng"]
