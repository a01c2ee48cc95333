#!/usr/bin/env python3
"""Score each transcript against its audio with a CTC teacher, and rank them in exp/audit/ranked.tsv.

It also flags silence, clipping, impossible speaking rates, and speakers that a training set shares with a dev or test
set. It needs stages 0 to 2, and drops nothing: stage 3 does that, given --exclude-ids or --max-audit-score.
"""

from collections.abc import Iterator
from contextlib import suppress

from khumbu import Output, Stage, Step, option, stage
from khumbu.audit.ranking import SUSPECT_SCORE
from khumbu.cli.main import run_stage
from khumbu.cuts.plan import cutting_task, sources_of
from khumbu.digests import digest
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Task
from khumbu.models.folder import model_source
from khumbu.report import sections
from khumbu.table.shards import Computation, Shards, tasks_of
from khumbu.table.table import Table
from khumbu.teachers.choice import sources_in
from khumbu.teachers.stage import PACKAGES, ChosenTeacher
from khumbu.text.profile import default_language, language_input, language_setting, sets_with_text


@stage(name="audit", after="normalize", by_itself=True)
class Audit(Stage):
    """score the transcripts against their audio"""

    reads = ("normalize",)
    table = Output("exp/audit/ranked.tsv", "every utterance, the worst first")
    sections = (sections.AUDIT,)

    audit_teacher: str | None = option(
        None, "the CTC model that checks the transcripts; by default --teacher", model_source
    )
    also_takes = ("teacher_precision", "language", "shard_seconds")

    @property
    def _teacher(self) -> ChosenTeacher:
        return ChosenTeacher(self, self.audit_teacher or sources_in(self.settings.teacher)[0], ("--audit-teacher", 0))

    def packages(self) -> tuple[str, ...]:
        return PACKAGES

    def prepare(self) -> list[str]:
        if sets_with_text(self, self.sets):
            self._teacher.fetch_to_transcribe("--audit-teacher")
        return []

    def steps(self) -> Iterator[Step]:
        yield Step(list(map(self._cutting, self.sets)), on_driver=True, in_summary=False)
        sets, has_text = list(map(self._shards, self.sets)), bool(sets_with_text(self, self.sets))
        yield Step(tasks_of(sets), uses_model=has_text, gigabytes=self._teacher.in_use().gigabytes if has_text else 0.5)
        yield Step(list(map(self._join, sets)), on_driver=True)

        # The table keeps the sets that this run leaves alone, for as long as their results stand.
        ranked = {
            name: self._shards(name) for name in self.settings.all_sets if name in self.sets or self._stands(name)
        }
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

        facts = self.stamps.of(ranking).facts
        if facts["scored"]:
            self.note(f"{facts['suspects']:,} of {facts['scored']:,} texts are suspect, scoring over {SUSPECT_SCORE:g}")
        self.findings += [f"{flag}: {count:,}" for flag, count in sorted(facts["flags"].items())]
        self.note(f"the worst come first in {self.table()}")
        self.note("nothing was dropped; stage 3 takes --exclude-ids FILE and --max-audit-score")

    def _cutting(self, name: str) -> Task:
        return cutting_task(self, name, {"context_window": 0.0, "perturb_speed": False} | self.pick("shard_seconds"))

    def _shards(self, name: str) -> Shards:
        cuts, default = Table(self, name, copies=False, made_by=self.info.name), default_language(self.settings)
        teacher = self._teacher.in_use() if sets_with_text(self, (name,)) else None
        auditing = Computation("khumbu.audit.checking:audit_shard")
        if teacher:
            settings = teacher.settings | language_setting(default)
            auditing = Computation(auditing.function, settings, teacher.inputs, teacher.transcribing())
        return Shards(
            self,
            cuts,
            auditing,
            of_shard=lambda n, _: (
                {"text": cuts.shards[n].text} | language_input(cuts.shards[n].language, default),
                {},
            ),
        )

    def _join(self, shards: Shards) -> Task:
        return shards.join("khumbu.audit.ranking:list_scores", {}, sources_of(self, shards.cuts.name))

    def _stands(self, name: str) -> bool:
        with suppress(NotReady):
            shards = self._shards(name)
            return not self.stale_tasks(Step([self._cutting(name), *shards.tasks, self._join(shards)]))
        return False


if __name__ == "__main__":
    run_stage(Audit, renamed={"teacher": "audit_teacher"})  # --teacher is not meant for stages 7 to 9 here
