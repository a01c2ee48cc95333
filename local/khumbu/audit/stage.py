"""The audit's steps. It has shards of its own, so that what stage 3 drops on its word never disturbs it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import cutting_task, sources_of
from khumbu.digests import digest
from khumbu.distill.base import DistillationStage
from khumbu.distill.teacher_config import read_teacher_config
from khumbu.engine.stage import Run, Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.errors import Unavailable, UserError
from khumbu.features.plan import SetPlan
from khumbu.models.store import fetch_model
from khumbu.settings.stages import AUDIT
from khumbu.text.normalize_stage import NormalizeStage, sets_with_text
from khumbu.text.profile import default_language, language_input, language_setting

SUSPECT_SCORE = 6.0  # docs/audit.md has how it was set
RANKING = "ranking"
_FLAG = "--audit-teacher"


def audited_sets(run: Run) -> tuple[str, ...]:
    stage = AuditStage(run, ())
    return tuple(name for name in run.sets if run.stamps.find(AUDIT.name, stage.key(name)))


class AuditStage(DistillationStage):
    info = AUDIT

    @property
    def teacher_source(self) -> str:
        return self.settings.audit_teacher or self.settings.teacher

    @property
    def layer(self) -> tuple[str, int]:
        return _FLAG, 0

    def needs(self) -> list[Stage]:
        return [NormalizeStage(self.run, self.sets)]

    def prepare(self) -> list[str]:
        if sets_with_text(self, self.sets):
            try:
                fetch_model(self.work, self.teacher_source, _FLAG, self._require_head)
            except Unavailable as error:
                raise Unavailable(f"{error} Give {_FLAG} FOLDER.") from None
            self.settle_precision()
        return []

    def _require_head(self, folder: Path) -> None:
        if not (read_teacher_config(folder, self.teacher_source).has_ctc_head and (folder / "vocab.json").is_file()):
            raise UserError(f"{self.teacher_source} has no CTC head with a vocab.json. Name one that has, in {_FLAG}.")

    def steps(self) -> Iterator[Step]:
        self._findings = []
        yield Step(list(map(self._cutting, self.sets)), on_driver=True, in_summary=False)
        plans = {name: self._plan(name) for name in self.sets}
        has_text = bool(sets_with_text(self, self.sets))
        tasks = [task for plan in plans.values() for task in plan.tasks]
        yield Step(tasks, uses_model=has_text, gigabytes=self.teacher().gigabytes if has_text else 0.5)
        yield Step(list(map(self._join, plans.values())), on_driver=True)
        # The table keeps the sets that this run leaves alone, for as long as their results stand.
        plans = {name: self._plan(name) for name in self.settings.all_sets if name in plans or self._stands(name)}
        ranking = self.task(
            RANKING,
            "ranking",
            "khumbu.audit.ranking:write_ranking",
            settings={"sets": list(plans)} | self.pick("train_sets"),
            inputs={"the scores": digest([self._join(plan).inputs for plan in plans.values()])},
            params={
                "shards": {name: list(zip(plan.cuts.sources, plan.files, strict=True)) for name, plan in plans.items()}
            },
        )
        yield Step([ranking], on_driver=True)
        facts = self.stamps.of(ranking).facts
        if facts["scored"]:
            self._findings.append(
                f"{facts['suspects']:,} of {facts['scored']:,} texts are suspect, scoring over {SUSPECT_SCORE:g}"
            )
        self._findings += [f"{flag}: {count:,}" for flag, count in sorted(facts["flags"].items())]
        self._findings.append(f"the worst come first in {self.work.audit_table}")
        self._findings.append("nothing was dropped; stage 3 takes --exclude-ids FILE and --max-audit-score")

    def _cutting(self, name: str) -> Task:
        return cutting_task(self, name, {"context_window": 0.0, "perturb_speed": False} | self.pick("shard_seconds"))

    def _join(self, plan: SetPlan) -> Task:
        return plan.join_task("khumbu.audit.ranking:list_scores", {}, sources_of(self, plan.cuts.name))

    def _stands(self, name: str) -> bool:
        with suppress(NotReady):
            return not self.stale_tasks(
                Step([self._cutting(name), *(plan := self._plan(name)).tasks, self._join(plan)])
            )
        return False

    def _plan(self, name: str) -> SetPlan:
        cuts = ShardedSet(self, name, copies=False, made_by=self.info.name)
        teacher = self.teacher() if sets_with_text(self, (name,)) else None
        default = default_language(self.settings)
        return SetPlan(
            self,
            cuts,
            "khumbu.audit.listening:audit_shard",
            teacher.settings | language_setting(default) if teacher else {},
            inputs=teacher.inputs if teacher else {},
            params=teacher.params if teacher else {},
            of_shard=lambda n: ({"the text": cuts.shards[n].text} | language_input(cuts.shards[n], default), {}),
        )
