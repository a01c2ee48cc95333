"""Stage 3: cuts, and the shards that later stages work on."""

from collections.abc import Iterator
from typing import Any

from khumbu.corpora.registry import corpus_of
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.settings.stages import STAGES
from khumbu.text.normalize_stage import NormalizeStage


def order_settings(stage: Stage, set_name: str) -> dict[str, Any]:
    """What decides the order of a set's manifest, for `publish.write_cuts`."""
    shuffle = stage.settings.shuffle and set_name in stage.settings.train_sets
    return {"shuffle": shuffle} | (stage.pick("seed") if shuffle else {})


class CutsStage(Stage):
    info = STAGES["cuts"]

    def needs(self) -> list[Stage]:
        return [NormalizeStage(self.run, self.sets)]

    def steps(self) -> Iterator[Step]:
        yield Step([self._task(name) for name in self.sets], on_driver=True)

    def _task(self, name: str) -> Task:
        manifests = self.stamps.get("manifests", f"{self.key(name)}/manifests")
        normalized = self.stamps.get("normalize", self.key(name))
        audio_files = (self.work.recordings(name), self.work.audio_identities(name))
        settings = self.pick("context_window", "shard_seconds") | order_settings(self, name)
        settings["perturb_speed"] = self.settings.perturb_speed and name in self.settings.train_sets
        if windows := corpus_of(self.run).windows:
            settings["windows"] = windows
        if self.settings.context_window:
            settings |= self.pick("context_direction", "seed")
        return self.task(
            self.key(name),
            name,
            "khumbu.cuts.making:cut_set",
            settings=settings,
            inputs={
                "the recordings": digest([manifests.outputs[self.work.relative(path)] for path in audio_files]),
                "the supervisions": normalized.digest,
            },
            params={"set": name, "taken": normalized.given},
            seconds=normalized.given.seconds,
        )
