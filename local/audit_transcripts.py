#!/usr/bin/env python3
"""Score each transcript against its audio with a CTC teacher, and rank them in exp/audit/ranked.tsv.

It also flags silence, clipping, impossible speaking rates, and speakers that a training set shares with a dev or test
set. It needs stages 0 to 2; if steps change the cuts, it follows those. It drops nothing unless you give
--max-audit-score, or list utterances in --exclude-ids.
"""

from collections.abc import Iterator

from khumbu import Computation, Output, Step, option, run_stage, stage
from khumbu.audit.ranking import SUSPECT_SCORE
from khumbu.audit.stage import AuditStage
from khumbu.models.folder import model_source
from khumbu.report import sections
from khumbu.teachers.choice import sources_in
from khumbu.teachers.stage import PACKAGES, ChosenTeacher
from khumbu.text.profile import default_language, language_setting, sets_with_text


@stage(name="audit", after="normalize", by_itself=True)
class Audit(AuditStage):
    """score the transcripts against their audio"""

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
        if self.unfinished_upstream() or sets_with_text(self, self.sets):
            self._teacher.fetch_to_transcribe("--audit-teacher")
        return []

    def computation(self, set_name: str) -> Computation:
        function = "khumbu.audit.checking:audit_shard"
        if not sets_with_text(self, (set_name,)):
            return Computation(function)
        teacher = self._teacher.in_use("int8" if "int8" in self._teacher.precisions else "")
        settings = teacher.settings | language_setting(default_language(self.settings))
        return Computation(function, settings, teacher.inputs, teacher.transcribing(), gigabytes=teacher.gigabytes)

    def steps(self) -> Iterator[Step]:
        yield from self.auditing()
        facts = self.summary
        if facts["scored"]:
            self.note(f"{facts['suspects']:,} of {facts['scored']:,} texts are suspect, scoring over {SUSPECT_SCORE:g}")
        self.findings += [f"{flag}: {count:,}" for flag, count in sorted(facts["flags"].items())]
        self.note(f"the worst come first in {self.table()}")
        if self.info.by_itself:
            self.note("nothing was dropped; run.sh takes --exclude-ids FILE and --max-audit-score")


if __name__ == "__main__":
    run_stage(Audit, renamed={"teacher": "audit_teacher"})  # --teacher is not meant for stages 7 to 9 here
