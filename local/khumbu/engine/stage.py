"""What a stage is, and the check of whether it is done."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar, overload

from khumbu.code.reference import Function, Reference
from khumbu.counts import Counts
from khumbu.digests import digest, path_state
from khumbu.engine.info import StageInfo, StageName
from khumbu.engine.run import Run
from khumbu.engine.stamps import NEW, NotReady, Stamp, Stamps
from khumbu.engine.task import Step, Task, code_inputs, is_shard
from khumbu.engine.work_dir import Output, place_of
from khumbu.settings.common import Settings
from khumbu.settings.option import Option, options_of
from khumbu.settings.values import show

S = TypeVar("S")
_Identity = tuple[str, str, tuple[str, ...], str, str]


class Detail(str):
    """A finding for the log and the report. Only the run that it names prints it."""

    run = ""


@dataclass
class Verdict:
    """A stage's own state, taking the stages before it as they now stand."""

    reasons: list[str] = field(default_factory=list)  # why work remains; none if it is done
    begun: bool = False
    waits_for: str = ""  # where it cannot be planned yet
    shards: int = 0
    counts: Counts | None = None
    findings: list[str] = field(default_factory=list)
    places: dict[str, None] = field(default_factory=dict)  # the folders with its results, in order

    @property
    def done(self) -> bool:
        return not self.reasons

    def add_finished(self, step: Step, stamps: Stamps) -> None:
        self.begun |= bool(step.tasks)
        self.shards += sum(task.is_shard for task in step.tasks)
        for stamp in (stamps.of(task) for task in step.tasks if not task.is_shard):
            self.places |= dict.fromkeys(filter(None, map(place_of, (*stamp.outputs, *stamp.folders))))
        for task in step.tasks if step.in_summary else ():
            if counts := stamps.of(task).counts:
                self.counts = self.counts + counts if self.counts else counts


class Stage:
    """A stage over some sets. Its options and outputs are attributes of its class.

    Planning it reads stamps and sizes only, and imports nothing heavy.
    """

    info: ClassVar[StageInfo]
    reads: ClassVar[tuple[str, ...]] = ()  # the stages whose results it may need
    extends: ClassVar[str] = ""  # a stage that it adds to, so that later readers of that need this one too
    changes: ClassVar[str] = ""  # the column of that stage's results that it replaces
    only_with: ClassVar[str] = ""  # an option without which the recipe lacks this stage
    asked_for_by: ClassVar[str] = ""  # for messages, where `as_asked` depends on more than that
    turn: ClassVar[float | None] = None  # its place among the steps that change cuts, if that is not the usual one
    also_takes: ClassVar[tuple[str, ...]] = ()  # other stages' options that bear on it
    sections: ClassVar[tuple[Any, ...]] = ()  # of the report
    pools_training_sets: ClassVar[bool] = False  # if so, running it for one training set runs it for all
    alike: ClassVar[tuple[str, ...]] = ()  # its options in which the sets that one trainer reads must not differ
    feeds_trainers: ClassVar[bool] = False  # from its folders in data/, which therefore never mix such settings
    code: ClassVar[str] = ""  # the fingerprint of a user's own
    imports: ClassVar[tuple[str, ...]] = ()  # the packages that a user's own imports

    def __init__(self, run: Run, sets: tuple[str, ...], part: str = "") -> None:
        """With `part` it is only as much of the stage as some later one reads."""
        self.run, self.sets, self.part = run, sets, part
        self.work, self.stamps = run.work, run.stamps
        self.findings: list[str] = []

    # What a stage says of itself.

    @classmethod
    def as_asked(cls, settings: Settings, work_dir: Path) -> type["Stage"] | None:
        """The form that it has in a run with these settings, or None if that run lacks it."""
        value = getattr(settings, cls.options()[cls.only_with].key) if cls.only_with else True
        return None if value is None or value is False else cls

    def steps(self) -> Iterator[Step]:
        """Each step is done before the next is asked for, so a later one may read earlier stamps."""
        raise NotImplementedError

    def needs(self) -> list["Stage"]:
        """The stages that must be done first."""
        return [self.earlier(name) for name in self.reads]

    def may_use(self) -> list["Stage"]:
        """The stages whose results it takes if they are there."""
        return []

    def packages(self) -> tuple[str, ...]:
        """Those that its work imports."""
        return ()

    def prepare(self) -> list[str]:
        """Before any stage runs: fetch and check what this one needs from outside. Gives notices."""
        return []

    def idle_options(self) -> dict[str, str]:
        """Those of its options that do nothing with these settings, each with the reason."""
        return {}

    def settings_used(self) -> dict[str, str]:
        """Where it takes another value than an option has, as a codec takes its own usual model."""
        return {}

    def makeup_of_sets(self) -> dict[str, str]:
        """If it decides which audio is in which set: a digest of that, by each set's key."""
        return {}

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp] | None:
        """For later stages: the set's cuts as this one leaves them, if it writes any."""
        return None

    def recheck(self, is_chosen: bool) -> tuple[str, "Stage"] | None:
        """Why it should run unasked though it has most likely nothing to change, and the stage to run for that."""
        return None

    # What it plans with.

    @property
    def settings(self) -> Settings:
        return self.run.settings

    @property
    def train_sets(self) -> tuple[str, ...]:
        return tuple(name for name in self.sets if name in self.settings.train_sets)

    @classmethod
    def options(cls) -> dict[str, Option]:
        return options_of(cls)

    @classmethod
    def outputs(cls) -> list[Output]:
        members = {name: each for kind in cls.__mro__[::-1] for name, each in vars(kind).items()}
        return [each for each in members.values() if isinstance(each, Output)]

    def value_of(self, option: Option) -> Any:
        return getattr(self.settings, option.key)

    def pick(self, *names: str) -> dict[str, Any]:
        own = self.options() if self.code else {}
        return {name: getattr(self.settings, own[name].key if name in own else name) for name in names}

    def kinds_read(self) -> list[type["Stage"]]:
        """Its own class, and those of all the stages whose results it may rest on."""
        stages, names = self.run.recipe.stages, {self.info.name}
        for name, kind in reversed(stages.items()):
            names |= set(kind.reads) if name in names else set()
        return [kind for name, kind in stages.items() if name in names]

    @property
    def form(self) -> dict[str, str]:
        if not self.run.recipe.stages[self.info.name].feeds_trainers:
            return {}
        values = self.pick(*(name for kind in self.kinds_read() for name in kind.alike))
        for kind in self.kinds_read():
            values |= {f"set {key}": each for key, each in kind(self.run, self.sets).makeup_of_sets().items()}
        return {"prefix": self.work.prefix} | {name: show(value) for name, value in values.items()}

    def own_settings(self) -> dict[str, str]:
        """What a user's tasks depend on, unless they say. A file that an option names counts as it now is."""
        values = self.pick(*self.options(), *self.also_takes)
        return {name: path_state(each) if isinstance(each, Path) else show(each) for name, each in values.items()}

    def own_inputs(self) -> dict[str, str]:
        """The code of a user's stage, and the versions of the packages that it imports."""
        return code_inputs(self.code, self.imports)

    @overload
    def earlier(self, name: StageName[S], sets: Iterable[str] | None = None, part: str = "") -> S: ...
    @overload
    def earlier(self, name: str, sets: Iterable[str] | None = None, part: str = "") -> "Stage": ...
    def earlier(self, name: Any, sets: Iterable[str] | None = None, part: str = "") -> Any:
        """Another stage, by default on the same sets. `khumbu.stages` has typed names."""
        kind = self.run.recipe.stages[str(name)]
        return kind(self.run, self.sets if sets is None else tuple(dict.fromkeys(sets)), part)

    def extensions(self, name: str, sets: tuple[str, ...]) -> list["Stage"]:
        """The stages before this one that extend that one."""
        before = list(self.run.recipe.stages.values())[: self.run.place(self.info.name)]
        return [each(self.run, sets) for each in before if each.extends == name]

    def changers(self, *columns: str) -> list["Stage"]:
        """The steps before this stage that change one of these columns of the cuts, or by default any."""
        found = (each for each in self.extensions("cuts", self.sets) if each.changes)
        return [each for each in found if each.changes in columns or not columns]

    def follows(self, name: str) -> bool:
        return self.run.place(name) < self.run.place(self.info.name)

    def key(self, set_name: str) -> str:
        """Names a set's stamps. With the prefix in it, two prefixes keep their results apart."""
        return f"{self.work.prefix}_{set_name}"

    def task(self, name: str, label: str, function: Function, **fields: Any) -> Task:
        """Paths among its params become relative to the work directory, for `Job.path`."""
        params = fields.get("params", {}).items()
        fields["params"] = {key: self.work.relative(each) if isinstance(each, Path) else each for key, each in params}
        fields["inputs"] = fields.get("inputs", {}) | self.own_inputs()
        if self.code and "settings" not in fields:
            fields["settings"] = self.own_settings()
        fields["form"] = {} if is_shard(name) else self.form
        stage, prefix = self.info.name, self.work.prefix
        return Task(stage=stage, name=name, prefix=prefix, label=label, function=Reference.to(function), **fields)

    def lasting_task(self, name: str, label: str, function: Function, **fields: Any) -> Task:
        """For a fit or a sample, which later results rest on: what it replaces is always cached."""
        return self.task(name, label, function, choice=digest([fields["settings"], fields["inputs"]]), **fields)

    def note(self, finding: str) -> None:
        """While planning: a line about the finished results, for the user and the report."""
        self.findings.append(finding)

    def detail(self, finding: str, news_of: Stamp | None = None) -> None:
        """The same, but only for the stage's log and the report. The run that made `news_of` prints it too."""
        self.findings.append(line := Detail(finding))
        line.run = news_of.run if news_of else ""

    # Whether it is done.

    def plan(self) -> Iterator[Step]:
        self.findings = []
        return self.steps()

    def stale_tasks(self, step: Step) -> list[tuple[Task, str]]:
        reasons = ((task, self.stamps.why_stale(task, self.settings.max_reject_rate)) for task in step.tasks)
        return [(task, reason) for task, reason in reasons if reason]

    def verdict(self) -> Verdict:
        if self._identity not in self.run.memory:
            self.run.memory[self._identity] = self._check()
        verdict: Verdict = self.run.memory[self._identity]
        return verdict

    @property
    def _identity(self) -> _Identity:
        return self.info.name, self.work.prefix, self.sets, self.part, type(self).__name__

    def _check(self) -> Verdict:
        verdict = Verdict()
        try:
            for step in self.plan():
                if stale := self.stale_tasks(step):
                    verdict.reasons = explain(step, stale)
                    verdict.begun |= len(stale) < len(step.tasks) or any(reason != NEW for _, reason in stale)
                    break
                if step.is_due:
                    verdict.reasons, verdict.begun = [f"{self.info.name}: {' '.join(step.gone)} is out of date"], True
                    break
                verdict.add_finished(step, self.stamps)
        except NotReady as waiting:
            verdict.reasons, verdict.waits_for = [f"{self.info.name}: {waiting}"], str(waiting)
        verdict.findings = self.findings
        return verdict

    def _extended(self, stages: list["Stage"]) -> list["Stage"]:
        own = (stage for stage in stages if stage.run is self.run)
        return stages + [each for stage in own for each in self.extensions(stage.info.name, stage.sets)]

    def upstream(self, optional: bool = False) -> list["Stage"]:
        """Every stage that it needs, directly or not, in the order they run."""
        found: dict[_Identity, Stage] = {}
        waiting = self.needs() + (self.may_use() if optional else [])
        while waiting:
            if (stage := waiting.pop())._identity not in found:
                found[stage._identity] = stage
                waiting += stage.needs() + self._extended([stage])
        return [found[key] for key in sorted(found, key=lambda key: (self.run.place(key[0]), key))]

    def is_current(self) -> bool:
        """Done, and so is all that it needs."""
        return not self.unfinished_upstream() and self.verdict().done

    def unfinished_upstream(self) -> list["Stage"]:
        """The stages to run first. One that follows an unfinished stage is not checked: it may change."""
        unfinished: list[Stage] = []
        for stage in self.upstream():
            waiting = {earlier._identity for earlier in unfinished}
            if any(need._identity in waiting for need in stage._extended(stage.needs())) or not stage.verdict().done:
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


def settings_in_force(stages: list[Stage]) -> dict[str, str]:
    """Those that bear on these stages of a run, as they would be typed."""
    if not stages:
        return {}
    run, kinds = stages[0].run, [stage.run.recipe.stages[stage.info.name] for stage in stages]
    bearing = {
        *options_of(Settings),
        *run.recipe.corpus.takes,
        *(name for kind in kinds for name in (*kind.options(), *kind.also_takes)),
    }
    own = [stage.earlier(stage.info.name, run.sets) for stage in stages]
    borrowed = {name for kind in kinds for name in kind.also_takes} | run.configuration.chosen.keys()
    bearing -= {name for stage in own for name in stage.idle_options()} - borrowed
    options = run.recipe.options.items()
    values = ((name, getattr(run.settings, each.key)) for name, each in options if {name, each.key} & bearing)
    used = {name: text for stage in own for name, text in stage.settings_used().items()}
    return {name: used.get(name, show(value)) for name, value in values if value is not None}
