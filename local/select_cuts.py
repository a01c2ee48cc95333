#!/usr/bin/env python3
"""Select training cuts by their scores and by hours, for all later stages and into data/selected/.

It follows stage 3, which has applied the conditions on what the corpus itself says. Dev and test stay as they are.
No result of a cut is removed or computed again because it is dropped here, or taken back.
"""

from collections.abc import Iterator

from khumbu import Output, Stage, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.cuts.conditions import conditions_text
from khumbu.cuts.selecting import (
    Candidates,
    audits_after_changes,
    conditions_of,
    find_limits,
    note_idle_conditions,
    select_set,
)
from khumbu.digests import digest
from khumbu.engine.task import Task
from khumbu.settings import values as v
from khumbu.table.columns import fields_input
from khumbu.table.table import SELECT, SELECTED, Table, TableStage, order_settings


@stage(name=SELECT, after="cuts")
class SelectCuts(TableStage):
    """with --keep or --max-hours: choose among the training cuts"""

    extends, variant = "cuts", SELECTED
    manifest = Output("data/selected/{prefix}_cuts_{set}.jsonl.gz")

    keep: str | None = option(
        None, 'conditions on training cuts, such as "dnsmos>=3 duration<=20 speaker!=anna"', conditions_text
    )
    max_hours: float | None = option(
        None,
        "keep a random subset of the training sets with this many hours, not counting speed copies",
        v.number(0, 1e9),
    )
    max_hours_per_speaker: float | None = option(
        None, "keep at most this many training hours of each speaker; applied before --max-hours", v.number(0, 1e9)
    )
    also_takes = ("shuffle",)

    @property
    def _is_limited(self) -> bool:
        return bool(self.train_sets) and (self.max_hours, self.max_hours_per_speaker) != (None, None)

    @property
    def _threshold(self) -> dict[str, float]:
        is_ours = audits_after_changes(self.run.recipe.stages) and self.settings.max_audit_score is not None
        return self.pick("max_audit_score") if is_ours else {}

    def needs(self) -> list[Stage]:
        return [self.earlier("cuts", self.sets + (self.settings.train_sets if self._is_limited else ()))]

    def steps(self) -> Iterator[Step]:
        yield Step(limiting := [self._limiting()] if self._is_limited else [], on_driver=True)
        limits = self.stamps.of(limiting[0]).facts["limits"] if limiting else {}
        yield Step(joins := [self._join(name, limits) for name in self.sets], on_driver=True)
        note_idle_conditions(self, joins)

    def _limiting(self) -> Task:
        sets = [Table(self, name, copies=False) for name in self.settings.train_sets]
        candidates, conditions = [Candidates(each.sources, each.fields()) for each in sets], conditions_of(self, True)
        return self.task(
            f"{self.key('')}/limits",
            "hours",
            find_limits,
            settings=self.pick("max_hours", "max_hours_per_speaker", "seed")
            | self._threshold
            | {"keep": list(map(str, conditions))},
            inputs={"cuts": digest([each.digest for each in sets])}
            | fields_input([field for each in candidates for field in each.fields]),
            params={"candidates": candidates, "conditions": conditions},
        )

    def _join(self, name: str, limits: dict[str, object]) -> Task:
        cuts, settings, conditions = Table(self, name, copies=True), order_settings(self, name), []
        if name in self.train_sets:
            conditions = conditions_of(self, of_measures=True)
            settings |= (
                self.pick("max_hours", "max_hours_per_speaker") | self._threshold | {"keep": list(map(str, conditions))}
            )
        limits = limits if name in self.train_sets else {}
        params = {"conditions": conditions, "limits": limits, "shards": [shard.name for shard in cuts.shards]}
        group, inputs = f"{SELECTED}/{self.key(name)}", {"training_cuts": digest(limits)}
        return cuts.join(group, select_set, settings, inputs, params | {"manifest": self.manifest(name)})


if __name__ == "__main__":
    run_stage(SelectCuts)
