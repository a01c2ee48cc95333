#!/usr/bin/env python3
"""Stage 3: write a cut for each supervision into data/cuts/, and lay out the shards that later stages work on.

Training sets get speed copies with --perturb-speed. What is left out stays in the shards, so choosing again
recomputes nothing.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from khumbu import Stage, Step, files, option, stage
from khumbu.cli.main import run_stage
from khumbu.corpora.steps.reader import corpus_of
from khumbu.cuts.plan import cutting_task, sections_to_cut
from khumbu.cuts.selecting import audits_after_changes, conditions_of, note_idle_conditions
from khumbu.digests import file_digest
from khumbu.engine.sections import step_in_sections
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Task
from khumbu.errors import UserError
from khumbu.report import sections
from khumbu.scores.names import AUDIT, SCORES
from khumbu.settings import values as v
from khumbu.table.per_cut import steps_in
from khumbu.table.table import SELECT, SELECTED, order_settings


@stage(3, "cuts")
class Cuts(Stage):
    """cuts, with context windows and speed copies"""

    reads = ("normalize",)
    manifest = files.CUTS
    sections = (sections.CORPUS, sections.SAMPLES)

    perturb_speed: bool = option(False, "add 0.9 and 1.1 speed copies to training sets")
    shuffle: bool = option(False, "shuffle the training manifests")
    context_window: float = option(0.0, "extend shorter cuts to this many seconds of real audio", v.number(0, 3600))
    context_direction: str = option(
        "center", "the side on which --context-window adds audio", v.Choice("left", "right", "center", "random")
    )
    exclude_ids: Path | None = option(
        None, "a file that lists utterances to leave out, with an id at the start of each line"
    )
    max_audit_score: float | None = option(
        None, "leave out training utterances whose audit score is higher than this", v.number(0, 1e6)
    )
    shard_seconds: float = option(
        600.0, "the most seconds of audio in a shard, not counting speed copies", v.number(0.01, 1e6)
    )
    also_takes = ("keep",)
    alike = ("context_window",)

    def idle_options(self) -> dict[str, str]:
        return {} if self.context_window else {"context_direction": "it needs a --context-window"}

    @property
    def _runs_the_audit(self) -> bool:
        stages = self.run.recipe.stages
        return AUDIT in stages and not (stages[AUDIT].info.by_itself or audits_after_changes(stages))

    @property
    def _threshold(self) -> float | None:
        return None if audits_after_changes(self.run.recipe.stages) else self.max_audit_score

    def needs(self) -> list[Stage]:
        return [*super().needs(), *([self.earlier(AUDIT)] if self._runs_the_audit else [])]

    def prepare(self) -> list[str]:
        self._list_digest()
        for name in self.train_sets if self._threshold is not None and not self._runs_the_audit else ():
            if not self.stamps.find("audit", f"{self.key(name)}/manifest"):
                raise UserError(_needs_audit(name, "has not been run on"))
        return []

    def steps(self) -> Iterator[Step]:
        # Its manifests would be taken for current.
        if SELECT not in self.run.recipe.stages and any(self.stamps.names(SELECT, SELECTED)):
            yield Step([], gone=(SELECTED,), is_due=True)
        yield step_in_sections(self, tasks := [self._task(name) for name in self.sets], partial(sections_to_cut, self))
        note_idle_conditions(self, tasks)
        facts = {task.label: self.stamps.of(task).facts for task in tasks}
        for name in (name for name in self.sets if name not in self.train_sets):
            if count := facts[name].get("matched"):
                self.note(f"{name} lacks {count:,} utterances of --exclude-ids, which changes its scores")
        if self.exclude_ids and self.sets == self.settings.all_sets:
            listed = facts[self.sets[0]]["listed"]
            if (unknown := listed - sum(each["matched"] for each in facts.values())) > 0:
                self.note(f"{unknown:,} of the {listed:,} ids in --exclude-ids are in no set")

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp]:
        return self.manifest(set_name), self.stamps.get(self.info.name, self.key(set_name))

    def _task(self, name: str) -> Task:
        settings = self.pick("context_window", "shard_seconds") | order_settings(self, name)
        settings["perturb_speed"] = self.perturb_speed and name in self.train_sets
        manifests = self.stamps.get("manifests", f"{self.key(name)}/manifests")
        if settings["perturb_speed"] and manifests.facts.get("ids_like_copies"):
            settings["ids_like_copies"] = "renamed"
        if windows := corpus_of(self.run).windows:
            settings["windows"] = windows
        if self.context_window:
            settings |= self.pick("context_direction", "seed")
        if fields := (*manifests.facts.get("fields", ()), *([AUDIT] if self._runs_the_audit else [])):
            settings["fields"] = fields
        task = cutting_task(self, name, settings)
        if self.context_window and (overlaps := manifests.facts.get("overlaps")):
            task.inputs["overlaps"], task.params["has_overlaps"] = overlaps, True
        if self.context_window and settings["perturb_speed"]:
            task = task.replace(version=2, news="speed copies now fill --context-window as their originals do")
        if name in self.train_sets and (conditions := conditions_of(self, of_measures=False)):
            task.settings["keep"] = list(map(str, conditions))
            task.params.update(conditions=conditions, measures=[*SCORES, *steps_in(self.run.recipe.stages)])
        if self._threshold is not None and name in self.train_sets:
            task.settings["max_audit_score"] = self._threshold
        if self._runs_the_audit or "max_audit_score" in task.settings:
            audit = self.stamps.find("audit", f"{self.key(name)}/manifest")
            if not audit or not task.inputs.items() <= audit.inputs.items():
                raise NotReady(_needs_audit(name, "is older than the text or audio of"))
            task.inputs["audit"] = audit.digest
        if listed := self._list_digest():
            task.inputs["exclude_ids"], task.params["exclude_ids"] = listed, str(self.exclude_ids)
        return task

    def _list_digest(self) -> str | None:
        if (path := self.exclude_ids) and not path.is_file():
            raise UserError(f'--exclude-ids {path} is not a file. To leave nothing out, give --exclude-ids "".')
        return file_digest(path) if path else None


def _needs_audit(name: str, state: str) -> str:
    return f'the audit {state} {name}. Run local/audit_transcripts.py first, or give --max-audit-score "".'


if __name__ == "__main__":
    run_stage(Cuts)
