"""What a stage is, and the check of whether it is done."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from khumbu.digests import digest
from khumbu.engine.counts import Counts
from khumbu.engine.stamps import NEW, NotReady, Stamps
from khumbu.engine.task import Step, Task
from khumbu.paths import WorkDir
from khumbu.settings.layers import Configuration
from khumbu.settings.schema import OPTIONS, Settings
from khumbu.settings.stages import StageInfo
from khumbu.settings.values import show

_SHAPE_THE_CUTS = [
    name
    for name, option in OPTIONS.items()
    if option.owner is Settings and option.group != "Where" and any(map(option.bears_on, ("manifests", "cuts")))
]


@dataclass
class Verdict:
    """A stage's own state, taking the stages before it as they now stand."""

    reasons: list[str] = field(default_factory=list)  # why work remains; none if it is done
    begun: bool = False
    shards: int = 0
    counts: Counts | None = None

    @property
    def done(self) -> bool:
        return not self.reasons

    def add_finished(self, step: Step, stamps: Stamps) -> None:
        self.begun |= bool(step.tasks)
        self.shards += sum(task.is_shard for task in step.tasks)
        for task in step.tasks if step.in_summary else ():
            if counts := stamps.of(task).counts:
                self.counts = self.counts + counts if self.counts else counts


class Run:
    """One invocation: its settings, its work directory, and what it has learnt of the stages."""

    def __init__(self, configuration: Configuration, prefix: str) -> None:
        self.configuration = configuration
        self.options = configuration.options
        self.work = WorkDir(configuration.work_dir, prefix)
        self.stamps = Stamps(self.work)
        self.memory: dict[object, Any] = {}  # what was found out about the disk, until it may have changed

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @property
    def sets(self) -> tuple[str, ...]:
        only = self.options.only_sets
        return tuple(name for name in self.settings.all_sets if name in only or not only)

    def beside(self, configuration: Configuration, prefix: str) -> "Run":
        """A run on a second corpus in the same work directory."""
        other = Run(configuration, prefix)
        other.stamps, other.memory = self.stamps, self.memory
        return other

    def forget(self) -> None:
        self.stamps.forget()
        self.memory.clear()


class Stage(ABC):
    """A numbered stage over some sets. Planning it reads stamps and sizes only, and imports nothing heavy."""

    info: ClassVar[StageInfo]
    pools_training_sets: ClassVar[bool] = False  # if so, running it for one training set runs it for all

    def __init__(self, run: Run, sets: tuple[str, ...]) -> None:
        self.run, self.sets = run, sets
        self.work, self.stamps = run.work, run.stamps
        self._findings: list[str] = []  # for what only the planning of its steps finds out

    @property
    def settings(self) -> Settings:
        return self.run.settings

    @property
    def train_sets(self) -> tuple[str, ...]:
        return tuple(name for name in self.sets if name in self.settings.train_sets)

    def needs(self) -> list["Stage"]:
        """The stages that must be done first."""
        return []

    def may_use(self) -> list["Stage"]:
        """The stages whose results it takes if they are there."""
        return []

    def modules(self) -> tuple[str, ...]:
        """The packages that its work imports."""
        return ()

    def prepare(self) -> list[str]:
        """Before any stage runs: fetch and check what this one needs from outside. Gives notices."""
        return []

    @abstractmethod
    def steps(self) -> Iterator[Step]:
        """Each step is done before the next is asked for, so a later one may read earlier stamps."""

    def findings(self) -> list[str]:
        """Lines about the finished results."""
        return [f"{self.info.name}: {finding}" for finding in self._findings]

    def task(self, name: str, label: str, function: str, **fields: Any) -> Task:
        return Task(stage=self.info.name, name=name, prefix=self.work.prefix, label=label, function=function, **fields)

    def lasting_task(self, name: str, label: str, function: str, **fields: Any) -> Task:
        """For a fit or a sample, which later results rest on: what it replaces is always shelved."""
        return self.task(name, label, function, choice=digest([fields["settings"], fields["inputs"]]), **fields)

    def choice(self, *own: object) -> str:
        """For a shard: what the user chose for it, and for the stages that made its cuts."""
        return digest([[show(value) for value in self.pick(*_SHAPE_THE_CUTS).values()], own])

    def key(self, set_name: str) -> str:
        """Names a set's stamps. With the prefix in it, two prefixes keep their results apart."""
        return f"{self.work.prefix}_{set_name}"

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in names}

    def stale_tasks(self, step: Step) -> list[tuple[Task, str]]:
        reasons = ((task, self.stamps.why_stale(task, self.settings.max_reject_rate)) for task in step.tasks)
        return [(task, reason) for task, reason in reasons if reason]

    def verdict(self) -> Verdict:
        if self._identity not in self.run.memory:
            self.run.memory[self._identity] = self._check()
        verdict: Verdict = self.run.memory[self._identity]
        return verdict

    @property
    def _identity(self) -> tuple[int, str, tuple[str, ...], str]:
        return self.info.number, self.work.prefix, self.sets, type(self).__name__

    def _check(self) -> Verdict:
        verdict = Verdict()
        try:
            for step in self.steps():
                if stale := self.stale_tasks(step):
                    verdict.reasons = explain(step, stale)
                    verdict.begun |= len(stale) < len(step.tasks) or any(reason != NEW for _, reason in stale)
                    break
                verdict.add_finished(step, self.stamps)
        except NotReady as waiting:
            verdict.reasons = [f"{self.info.name}: {waiting}"]
        return verdict

    def upstream(self, optional: bool = False) -> list["Stage"]:
        """Every stage that it needs, directly or not, in the order they run."""
        found: dict[tuple[int, str, tuple[str, ...], str], Stage] = {}
        for stage in self.needs() + (self.may_use() if optional else []):
            for earlier in (*stage.upstream(), stage):
                found[earlier._identity] = earlier
        return [found[key] for key in sorted(found)]

    def is_current(self) -> bool:
        """Done, and so is all that it needs."""
        return not self.unfinished_upstream() and self.verdict().done

    def unfinished_upstream(self) -> list["Stage"]:
        """The stages to run first. One that follows an unfinished stage is not checked: it may change."""
        unfinished: list[Stage] = []
        for stage in self.upstream():
            waiting = {earlier._identity for earlier in unfinished}
            if any(need._identity in waiting for need in stage.needs()) or not stage.verdict().done:
                unfinished.append(stage)
        return unfinished


def explain(step: Step, stale: list[tuple[Task, str]]) -> list[str]:
    """A line for each label, such as `fbank train-clean-5: num_mel_bins 80 -> 40 (12 of 12 shards)`."""
    by_label: dict[str, list[tuple[Task, str]]] = {}
    for task, reason in stale:
        by_label.setdefault(task.label, []).append((task, reason))
    lines = []
    for label, group in by_label.items():
        reasons = list(dict.fromkeys(reason for _, reason in group))
        line = f"{group[0][0].stage} {label}: {'; '.join(reasons[:3])}{'; and more' if len(reasons) > 3 else ''}"
        if group[0][0].is_shard:
            line += f" ({len(group)} of {sum(task.label == label for task in step.tasks)} shards)"
        lines.append(line)
    return lines
