"""What each stage has done under the settings in force, from its stamps and its tables of rejects."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from khumbu.counts import Counts
from khumbu.engine.activity import describe_activity
from khumbu.engine.stage import Stage, explain
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Task
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError

_REJECTS_READ, _TABLES_SHOWN, _REASONS_SHOWN, _NAMES_SHOWN = 10_000, 30, 5, 3
# A file's name in front, and numbers, would make each reason one of its own.
_PARTICULARS = re.compile(r"^\S+\.\w{2,4}: |(?<![\w.])\d[\d.,]*")


@dataclass
class StageView:
    stage: Stage
    done: list[tuple[Task, Stamp]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # none if it is up to date
    findings: list[str] = field(default_factory=list)
    recounted: dict[str, Counts] = field(default_factory=dict)

    @property
    def counts(self) -> dict[str, Counts]:
        """By set, or by what else a task is called. Where two count the same utterances, the last has the say."""
        own = self.stage.work.prefix
        return self.recounted or {
            task.label if task.prefix == own else f"{task.prefix} {task.label}": stamp.counts
            for task, stamp in self.done
            if stamp.counts
        }

    @property
    def failure(self) -> str:
        """Why its last run failed, unless it is up to date now."""
        with suppress(FileNotFoundError):
            return self.stage.work.failure(self.stage.info.name).read_text("utf-8", "replace") if self.problems else ""
        return ""

    @property
    def seconds(self) -> float:
        return sum(stamp.wall_seconds for _, stamp in self.done)

    @property
    def speed(self) -> float:
        return sum(stamp.audio_seconds for _, stamp in self.done) / max(self.seconds, 1e-3)

    @property
    def size(self) -> int:
        return sum(output.size for _, stamp in self.done for output in stamp.outputs.values())

    @property
    def peak_megabytes(self) -> int:
        return max((stamp.peak_megabytes for _, stamp in self.done), default=0)

    def with_fact(self, name: str) -> list[tuple[Task, Stamp]]:
        return [
            (task, stamp) for task, stamp in self.done if name in stamp.facts and task.prefix == self.stage.work.prefix
        ]


def look_at(stage_on: Callable[[tuple[str, ...]], Stage], sets: tuple[str, ...]) -> StageView:
    view = _view_of(stage_on(sets))
    if view.problems and len(sets) > 1:  # one set that is behind must not hide the others
        by_set = {name: _view_of(stage_on((name,))) for name in sets}
        view.done = list(
            {task.name: (task, stamp) for each in (view, *by_set.values()) for task, stamp in each.done}.values()
        )
        if 0 < len(behind := [name for name, each in by_set.items() if each.problems]) < len(sets):
            view.problems.insert(0, f"it is done for all sets but {' '.join(behind)}")
    return view


def with_recount(views: list[StageView]) -> list[StageView]:
    """Stage 0 gives out what stage 1 takes in, which is the newer count and the one by set."""
    named = {view.stage.info.name: view for view in views}
    if "download" in named and "manifests" in named and not named["manifests"].problems:
        first = named["download"]
        first.recounted = {name: Counts(c.taken, c.taken) for name, c in named["manifests"].counts.items()}
    return views


def _view_of(stage: Stage) -> StageView:
    view = StageView(stage)
    try:
        for step in stage.plan():
            stale = stage.stale_tasks(step)
            names = {task.name for task, _ in stale}
            view.done += [(task, stage.stamps.of(task)) for task in step.tasks if task.name not in names]
            if stale:
                view.problems = explain(step, stale)
                break
        else:
            view.findings = stage.findings
            view.problems = [
                f"it follows {other.info}, which is out of date" for other in stage.unfinished_upstream()[:1]
            ]
    except (NotReady, UserError, OSError) as why:
        view.problems = [str(why)]
    if view.problems:
        view.problems += describe_activity(stage.work, stage.info.name)
    return view


class Reason(NamedTuple):
    table: str
    text: str
    times: int
    names: list[str]
    is_part: bool  # of a table that was too long to read


def reject_reasons(state: WorkDir) -> list[Reason]:
    """Also of a stage that failed on them."""
    reasons = []
    for path in sorted(state.rejects("", "").parent.glob("[!.]*.tsv"))[:_TABLES_SHOWN]:
        with path.open(encoding="utf-8", errors="replace", newline="\n") as file:
            rows = [cells for line in itertools.islice(file, _REJECTS_READ) if len(cells := line[:-1].split("\t")) == 3]
        kinds = [_PARTICULARS.sub("", reason)[:40] for *_, reason in rows]
        for kind, times in Counter(kinds).most_common(_REASONS_SHOWN):
            alike = list(
                itertools.islice((row for row, own in zip(rows, kinds, strict=True) if own == kind), _NAMES_SHOWN)
            )
            reasons.append(Reason(path.name, alike[0][2], times, [row[0] for row in alike], len(rows) == _REJECTS_READ))
    return reasons
