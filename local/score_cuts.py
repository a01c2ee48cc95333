#!/usr/bin/env python3
"""Put measures of each cut into its custom fields, in data/scores/ and in all later manifests.

It follows stage 3 when --scores or --keep names a score. Asking for another computes only that one.
"""

from collections.abc import Iterator

from khumbu import Output, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.code.reference import Reference
from khumbu.cuts.selecting import scores_in_conditions
from khumbu.engine.task import Task
from khumbu.report import sections
from khumbu.scores.names import AUDIT, SCORES
from khumbu.settings import values as v
from khumbu.table.columns import Column, fields_input
from khumbu.table.shards import Computation, Shards, tasks_of
from khumbu.table.table import Table, TableStage, order_settings

# By whether they take samples: their names in khumbu/recipe/scores.py.
_STEPS = {True: ("Dnsmos", "speech_share", "snr", "loudness", "clipping", "bandwidth"), False: ("speaking_rate",)}
_PACKAGES = {
    "dnsmos": ("speechmos", "onnx", "onnxruntime"),
    "speech_share": ("faster_whisper",),
    "loudness": ("pyloudnorm",),
}


@stage(name="scores", after="cuts")
class ScoreCuts(TableStage):
    """with --scores: quality, loudness, speaking rate and more"""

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

    def columns(self, set_name: str) -> list[Column]:
        return self._fields(self._shards(set_name), self.join_stamp(set_name).facts["left_out"])

    def _fields(self, groups: dict[tuple[str, ...], Shards], left_out: str = "") -> list[Column]:
        return [each.column(self.info.name, "shared", keys=names, left_out=left_out) for names, each in groups.items()]

    def _of_the_corpus(self, set_name: str) -> list[str]:
        return list(self.stamps.get("cuts", self.key(set_name)).settings.get("fields", ()))

    def _shards(self, set_name: str) -> dict[tuple[str, ...], Shards]:
        """By the scores that they give. A condition takes a column of a score's name, if the corpus has one."""
        wanted = {*self.scores, *self._in_conditions} - ({*self._of_the_corpus(set_name)} - {*self.scores})
        cuts, groups = Table(self, set_name, copies=False), {}
        for takes_samples, steps in _STEPS.items():
            calls = {step.lower(): Reference("khumbu.recipe.scores", step) for step in steps}
            if names := tuple(name for name in calls if name in wanted):
                groups[names] = Shards(
                    self,
                    cuts,
                    Computation(
                        "khumbu.scores.measuring:score_shard", params={"steps": calls, "takes_samples": takes_samples}
                    ),
                    variant="audio" if takes_samples else "text",
                    of_shard=None if takes_samples else lambda place, _: ({"text": cuts.shards[place].text}, {}),
                    layers=tuple(map(SCORES.index, names)),
                )
        return groups

    def _join(self, name: str, groups: dict[tuple[str, ...], Shards]) -> Task:
        cuts = Table(self, name, copies=True)
        fields, own = [*cuts.fields(), *self._fields(groups)], [each for names in groups for each in names]
        shown = list(dict.fromkeys([*own, *sorted(self._of_the_corpus(name), key=lambda each: each != AUDIT)]))
        params = {"fields": fields, "manifest": self.manifest(name), "shown": shown}
        settings = order_settings(self, name) | {"scores": own}
        return cuts.join(self.key(name), "khumbu.scores.spread:join_scores", settings, fields_input(fields), params)


if __name__ == "__main__":
    run_stage(ScoreCuts)
