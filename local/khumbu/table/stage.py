"""A stage that computes one column of the table. khumbu's own stages and a recipe's steps are all of this kind."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

from khumbu.engine.info import StageName
from khumbu.engine.result_cache import ResultCache
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import Output
from khumbu.table.calls import Call
from khumbu.table.columns import Column, numbered
from khumbu.table.derived import pieces_step, unions_step
from khumbu.table.joining import join_columns
from khumbu.table.parts import PartResults
from khumbu.table.sections import joins_step
from khumbu.table.shards import Computation, Shards, tasks_of
from khumbu.table.table import Table, TableStage, order_settings


class ColumnStage(TableStage):
    """A subclass says what to compute. Decoding, devices, caching, reuse and the join come with it."""

    archives: ClassVar[Output]
    speeds: ClassVar[str] = "all"  # as for a `Column`
    is_light: ClassVar[bool] = False  # its shards only rewrite rows, which is not worth a worker
    is_for_icefall: ClassVar[bool] = False  # so its training sets are also written as one, and in pieces

    def computation(self) -> Computation:
        raise NotImplementedError

    @property
    def column_name(self) -> str:
        return self.info.name

    def steps(self) -> Iterator[Step]:
        yield from self.computing(self.sets)
        yield from self.joining(self.sets)

    def computing(self, sets: tuple[str, ...]) -> Iterator[Step]:
        yield self.part_results.step(sets)
        tasks, computation = tasks_of(map(self.shards, sets)), self.computation()
        is_asked = computation.takes_a_gpu == "if asked" and self.run.options.device == "cuda"
        uses_model = is_asked or computation.takes_a_gpu == "if there is one"
        yield Step(tasks, self.is_light, uses_model=uses_model, gigabytes=computation.gigabytes)

    def joining(self, sets: tuple[str, ...]) -> Iterator[Step]:
        yield joins_step(self, joins := list(map(self.join, sets)))
        if self.is_for_icefall or (self.run.parts and not self.extends):
            yield unions_step(self, self.variant, self.manifest)
        if self.is_for_icefall:
            yield pieces_step(self, joins, self.manifest)

    @property
    def computed_sets(self) -> tuple[str, ...]:
        return self.sets

    def trials(self, folder: Path) -> list[tuple["ColumnStage", Computation]]:
        """What --dry-run times on a few cuts, each with the part of the stage that it stands for."""
        return [(self, computation)] if isinstance((computation := self.computation()).function, Call) else []

    def seconds_to_compute(self) -> float:
        """Of the audio whose results are neither in place nor cached."""
        try:
            tasks = tasks_of(map(self.shards, self.computed_sets))
        except NotReady:  # its model is yet to be fitted, so every cut is new
            return sum(Table(self, name, self.speeds == "all").amount.seconds for name in self.computed_sets)
        if not self.run.options.force:
            cache = ResultCache(self.work, self.stamps, self.info.name)
            tasks = [task for task, _ in self.stale_tasks(Step(tasks)) if not cache.find(task)]
        return sum(task.seconds for task in tasks)

    @property
    def part_results(self) -> PartResults[Self]:
        return PartResults(self)

    def shards(self, set_name: str) -> Shards:
        """They are planned once, since each later stage asks for them."""
        if (key := ("shards", self.info.name, self.column_name, self.key(set_name))) not in self.run.memory:
            self.run.memory[key] = self.plan_shards(Table(self, set_name, copies=self.speeds == "all"))
        shards: Shards = self.run.memory[key]
        return shards

    def plan_shards(self, cuts: Table) -> Shards:
        archives, reused = self.archives(cuts.name), self.part_results.of_shard(cuts)
        return Shards(self, cuts, self.computation(), archives=archives, of_shard=reused)

    def columns(self, set_name: str) -> list[Column]:
        return [self.shards(set_name).column(self.column_name, self.speeds)]

    def join_settings(self) -> dict[str, Any]:
        return {}

    def features(self, set_name: str) -> tuple[list[Column], dict[str, str]]:
        """Those of an earlier stage that its manifest has too, and the input that stands for them."""
        if (name := self.features_from()) in ("cuts", self.info.name):
            return [], {}
        source = self.earlier(StageName[TableStage](name))
        return source.columns(set_name), {f"{name}_cuts": source.join_stamp(set_name).digest}

    def join(self, set_name: str) -> Task:
        own, (features, inputs) = self.columns(set_name), self.features(set_name)
        return Table(self, set_name, copies=self.speeds != "originals").join(
            self.join_name(set_name).rpartition("/")[0],
            join_columns,
            self.join_settings() | order_settings(self, set_name),
            {numbered("shards", place): column.digest for place, column in enumerate(own)} | inputs,
            {"columns": features + own, "files": own[0].files or [], "variant": self.variant}
            | {"manifest": self.manifest(set_name)},
        )
