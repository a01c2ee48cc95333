"""Planning the audit. It judges the cuts as they will be used, so it follows any steps that change them.

Without such steps it lays out cuts of its own after stage 2, and stage 3 takes its scores.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from khumbu.cuts.plan import cutting_task, sources_of
from khumbu.digests import digest
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import Output
from khumbu.scores.names import AUDIT
from khumbu.table.columns import Column
from khumbu.table.shards import Computation, Shards, tasks_of
from khumbu.table.table import Table, TableStage, latest_cuts
from khumbu.text.profile import default_language, language_input


class AuditStage(TableStage):
    reads: ClassVar[tuple[str, ...]] = ("normalize",)
    table: ClassVar[Output]

    def computation(self, set_name: str) -> Computation:
        raise NotImplementedError

    @property
    def follows_changes(self) -> bool:
        return self.info.after == "cuts"

    def auditing(self) -> Iterator[Step]:
        cutting = [task for name in self.sets for task in self._cutting(name)]
        former = tuple(map(self.key, self.sets)) if self.follows_changes else ()
        yield Step(cutting, on_driver=True, in_summary=False, withdrawn=former)
        sets = list(map(self._shards, self.sets))
        models = [each.computation.gigabytes for each in sets if each.computation.settings]
        yield Step(tasks_of(sets), uses_model=bool(models), gigabytes=max(models, default=0.5))
        yield Step(list(map(self._join, sets)), on_driver=True)
        # The table keeps the sets that this run leaves alone, for as long as their results stand.
        ranked = {n: self._shards(n) for n in self.settings.all_sets if n in self.sets or self._stands(n)}
        files = {name: list(zip(each.cuts.sources, each.files, strict=True)) for name, each in ranked.items()}
        ranking = self.task(
            "ranking",
            "ranking",
            "khumbu.audit.ranking:write_ranking",
            settings={"sets": list(ranked)} | self.pick("train_sets"),
            inputs={"scores": digest([self._join(each).inputs for each in ranked.values()])},
            params={"shards": files, "table": self.table()},
        )
        yield Step([ranking], on_driver=True)

    @property
    def summary(self) -> dict[str, Any]:
        return self.stamps.get(AUDIT, "ranking").facts

    def columns(self, set_name: str) -> list[Column]:
        return [self._shards(set_name).column(AUDIT, "shared")]

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp] | None:
        """It writes none of its own."""
        return latest_cuts(self, "cuts", set_name) if self.follows_changes else None

    def _cutting(self, name: str) -> list[Task]:
        settings = {"context_window": 0.0, "perturb_speed": False} | self.pick("shard_seconds")
        return [] if self.follows_changes else [cutting_task(self, name, settings)]

    def _shards(self, name: str) -> Shards:
        cuts = Table(self, name, copies=False, made_by="cuts" if self.follows_changes else AUDIT)
        default = default_language(self.settings)

        def of_shard(place: int, _: int) -> tuple[dict[str, str], dict[str, Any]]:
            shard = cuts.shards[place]
            return {"text": shard.text} | language_input(shard.language, default), {"without_context": True}

        return Shards(self, cuts, self.computation(name), of_shard=of_shard)

    def _join(self, shards: Shards) -> Task:
        sources = {} if self.follows_changes else sources_of(self, shards.cuts.name)
        return shards.join("khumbu.audit.ranking:list_scores", {}, sources)

    def _stands(self, name: str) -> bool:
        with suppress(NotReady):
            shards = self._shards(name)
            return not self.stale_tasks(Step([*self._cutting(name), *shards.tasks, self._join(shards)]))
        return False
