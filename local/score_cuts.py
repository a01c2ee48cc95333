#!/usr/bin/env python3
"""Put measures of each cut into its custom fields, in data/scores/ and in all later manifests.

It follows stage 3 when --scores or --keep names a score. Asking for another computes only that one.
"""

from collections.abc import Iterator
from pathlib import Path

from khumbu import Output, Stage, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.code.reference import Reference
from khumbu.deferred import on_first_use
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import Task
from khumbu.report import sections
from khumbu.scores.names import AUDIT, SCORES
from khumbu.settings import values as v
from khumbu.steps.cuts.selecting import scores_in_conditions
from khumbu.steps.index import StoredField
from khumbu.steps.shards import ShardedSet, Shards, fields_input, join_stamp, join_task, order_settings, tasks_of

with on_first_use():
    from khumbu.recipe.scores import Dnsmos, bandwidth, clipping, loudness, snr, speaking_rate, speech_share
    from khumbu.steps.scoring.measuring import score_shard
    from khumbu.steps.scoring.spread import join_scores

_OF_AUDIO = (Dnsmos, speech_share, snr, loudness, clipping, bandwidth)
_OF_TEXT = (speaking_rate,)
_PACKAGES = {
    "dnsmos": ("speechmos", "onnx", "onnxruntime"),
    "speech_share": ("faster_whisper",),
    "loudness": ("pyloudnorm",),
}


@stage(name="scores", after="cuts")
class ScoreCuts(Stage):
    """with --scores: quality, loudness, speaking rate and more"""

    reads = ("cuts",)
    extends = "cuts"
    manifest = Output("data/scores/{prefix}_cuts_{set}.jsonl.gz", "the cuts, with their scores in custom")
    sections = (sections.SCORES,)

    scores: tuple[str, ...] = option((), "measures to put on each cut", v.ListOf(v.Choice(*SCORES)))
    also_takes = ("keep", "shuffle")

    @property
    def _in_conditions(self) -> list[str]:
        return scores_in_conditions(self.settings.keep, self.run.recipe.stages)

    def packages(self) -> tuple[str, ...]:
        return (
            "soundfile",
            "soxr",
            *(p for name in (*self.scores, *self._in_conditions) for p in _PACKAGES.get(name, ())),
        )

    def steps(self) -> Iterator[Step]:
        sets = {name: self._shards(name) for name in self.sets}
        yield Step(tasks_of(shards for own in sets.values() for shards in own.values()), gigabytes=0.7)
        yield Step(joins := [self._join(name, own) for name, own in sets.items()], on_driver=True)
        for join in joins:
            medians = (f"{name} {each['median']:.4g}" for name, each in self.stamps.of(join).facts["spreads"].items())
            self.note(f"the medians of {join.label}: {', '.join(medians) or 'none'}")

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp]:
        return self.manifest(set_name), join_stamp(self, set_name)

    def chain(self) -> list[str]:
        return ["cuts"]

    def stored(self, set_name: str) -> list[StoredField]:
        return self._fields(self._shards(set_name), join_stamp(self, set_name).facts["left_out"])

    def _fields(self, groups: dict[tuple[str, ...], Shards], left_out: str = "") -> list[StoredField]:
        return [
            StoredField(self.info.name, shards.files, shards.digest + " ".join(names), left_out, None, True, names)
            for names, shards in groups.items()
        ]

    def _of_the_corpus(self, set_name: str) -> list[str]:
        return list(self.stamps.get("cuts", self.key(set_name)).settings.get("fields", ()))

    def _shards(self, set_name: str) -> dict[tuple[str, ...], Shards]:
        """By the scores that they give. A condition takes a column of a score's name, if the corpus has one."""
        wanted = {*self.scores, *self._in_conditions} - ({*self._of_the_corpus(set_name)} - {*self.scores})
        cuts, groups = ShardedSet(self, set_name, copies=False), {}
        for listens, table in ((True, _OF_AUDIO), (False, _OF_TEXT)):
            functions = {reference.name.lower(): reference for reference in map(Reference.to, table)}
            if names := tuple(name for name in functions if name in wanted):
                groups[names] = Shards(
                    self,
                    cuts,
                    score_shard,
                    {},
                    variant="audio" if listens else "text",
                    params={"functions": functions, "listens": listens},
                    of_shard=None if listens else lambda place, _: ({"text": cuts.shards[place].text}, {}),
                    layers=tuple(map(SCORES.index, names)),
                )
        return groups

    def _join(self, name: str, groups: dict[tuple[str, ...], Shards]) -> Task:
        cuts = ShardedSet(self, name, copies=True)
        fields, own = [*cuts.fields(), *self._fields(groups)], [each for names in groups for each in names]
        shown = list(dict.fromkeys([*own, *sorted(self._of_the_corpus(name), key=lambda each: each != AUDIT)]))
        params = {"fields": fields, "manifest": self.manifest(name), "shown": shown}
        settings = order_settings(self, name) | {"scores": own}
        return join_task(self, self.key(name), cuts, join_scores, settings, fields_input(fields), params)


if __name__ == "__main__":
    run_stage(ScoreCuts)
