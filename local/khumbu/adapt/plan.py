"""Planning the stage adapt: the rounds of training, the scores that choose among them, and the labels."""

import os
import shutil
from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from khumbu.adapt.choosing import Parts, Selection, amount_of, choose_cuts, choose_labels
from khumbu.counts import Amount, hours
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.files import ADAPTED_MODEL
from khumbu.models.folder import short_name
from khumbu.models.records import find_model
from khumbu.table.calls import Call
from khumbu.table.columns import ShardFiles
from khumbu.table.shards import Computation, Shards, tasks_of
from khumbu.table.table import Table
from khumbu.teachers.config import TeacherConfig
from khumbu.teachers.stage import TeacherInUse, usual_precision
from khumbu.teachers.table import load_teacher, read_teacher_config
from khumbu.text.profile import default_language, language_setting, profile_of
from khumbu.training.folder import RunFolder
from khumbu.training.plan import Plan
from khumbu.training.runs import seed_of_run
from khumbu.training.step import training_step

T = TypeVar("T")
Steps = Generator[Step, None, T]
_LONGEST_SECONDS = {"whisper": 30}  # of an example; for other models, 60
_LEAST_SENTENCES = 50  # for an LM


class Recognizer(NamedTuple):
    name: str  # which its labels carry as their text_source
    folder: Path
    identity: str
    config: TeacherConfig
    gigabytes: float
    transcribes: bool = True

    @property
    def key(self) -> str:
        return f"{short_name(self.name)}-{self.identity[:8]}"

    @staticmethod
    def named(stage: Stage, source: str, flag: str) -> "Recognizer":
        model = find_model(stage.work, source, flag)
        config = read_teacher_config(folder := Path(model.folder), f"{flag} {source}")
        lacks = TeacherInUse.of(model, config, {"teacher_precision": ""}).lacks
        name = short_name(source) if os.path.isabs(source) else source
        return Recognizer(name, folder, model.identity, config, 1 + model.gigabytes, not lacks)


class AdaptingPlan:
    def __init__(self, stage: Stage, run_folder: Any, results: Path) -> None:
        self._stage, self._given, self._run_folder, self._results = stage, stage.settings, run_folder, results
        self._language = language_setting(default_language(stage.settings))
        self.parts: dict[str, Parts] = {}

    @cached_property
    def _original(self) -> Recognizer:
        adapt = self._given.adapt
        return Recognizer.named(self._stage, adapt or self._given.transcriber, "--adapt" if adapt else "--transcriber")

    def _table(self, name: str, selection: Selection | None = None) -> Table:
        table = Table(self._stage, name, copies=False)
        return table if selection is None else table.only(selection)

    def _with_text(self, sets: tuple[str, ...]) -> list[str]:
        return [name for name in sets if amount_of(self.parts[name].with_text).utterances]

    def _task(self, name: str, label: str, function: Any, inputs: object, settings: Any = None, **params: Any) -> Task:
        own = {"inputs": {"cuts": digest(inputs)}, "settings": settings or {}, "params": params}
        return self._stage.task(name, label, function, **own)

    def steps(self) -> Steps[Recognizer]:
        """Gives the model that is to label."""
        stamps, choosing = self._stage.stamps, {name: self._choosing(name) for name in self._given.all_sets}
        yield Step(list(choosing.values()), on_driver=True)
        self.parts = {name: msgspec.convert(stamps.of(task).facts, Parts) for name, task in choosing.items()}
        return (yield from self._adapting()) if self._given.adapt else self._original

    def _choosing(self, name: str) -> Task:
        table, settings = self._table(name), {"is_training": name in self._given.train_sets, "longest": self._longest}
        sources = {shard.name: table.source(shard) for shard in table.shards}
        return self._task(f"{self._stage.key(name)}/parts", name, choose_cuts, table.digest, settings, sources=sources)

    @property
    def _longest(self) -> int:
        return _LONGEST_SECONDS.get(self._original.config.model_type, 60)

    # Transcribing.

    def _call(self, model: Recognizer, layer: int | None = None) -> Call:
        return Call.to(load_teacher, folder=model.folder, layer=layer, precision=usual_precision(self._given))

    def _transcribing(self, model: Recognizer) -> Computation:
        settings: dict[str, Any] = {"teacher_precision": usual_precision(self._given)}
        if model.config.model_type == "whisper":  # it is adapted under one language's token, so it must not detect any
            default = str(default_language(self._given)) if self._given.adapt else None
            settings = {"spoken_language": self._given.language or default}
        params = {"call": self._call(model), "without_context": True}
        function = "khumbu.adapt.transcribing:transcribe_shard"
        return Computation(function, settings, {"weights": model.identity}, params, gigabytes=model.gigabytes)

    def _computed(
        self, tables: list[Table], computation: Computation, variant: str, **more: Any
    ) -> Steps[list[Shards]]:
        own = [Shards(self._stage, table, computation, variant=variant, **more) for table in tables]
        yield Step(tasks_of(own), uses_model=True, gigabytes=computation.gigabytes)
        return own

    def _scored(self, model: Recognizer, sets: list[str]) -> Steps[dict[str, Task]]:
        tables, tasks = [self._table(name, self.parts[name].with_text) for name in sets if model.transcribes], {}
        for each in (yield from self._computed(tables, self._transcribing(model), f"transcripts/{model.key}")):
            tasks[each.cuts.name] = self._task(
                f"{each.group}/errors",
                each.cuts.name,
                "khumbu.adapt.scoring:score_set",
                [each.cuts.digest, each.digest],
                self._language,
                shards=list(zip(each.cuts.sources, each.files, strict=True)),
                errors=self._stage.work.interim("adapt", f"{each.group}/errors"),
                details=self._results.with_name(f"errs-{each.cuts.name}-{model.key}.txt"),
            )
        yield Step(list(tasks.values()), on_driver=True)
        return tasks

    def _rate(self, scores: dict[str, Task], unit: str = "words") -> float:
        counts = [self._stage.stamps.of(task).facts[unit] for task in scores.values()]
        return float(100 * sum(errors for errors, _ in counts) / max(1, sum(length for _, length in counts)))

    def _errors(self, scores: dict[str, Task]) -> tuple[float, float]:
        """Where both models get all words wrong, as in a new language, the characters decide."""
        return min(100, self._rate(scores)), self._rate(scores, "characters")

    def labels(self, model: Recognizer) -> Steps[dict[str, Shards]]:
        """The transcripts of each training set's cuts without text."""
        sets = [name for name in self._given.train_sets if amount_of(self.parts[name].without).utterances]
        computation = self._transcribing(model)
        if sets and model.config.model_type != "whisper":
            yield from self._with_lm(model, computation)
        tables = [self._table(name, self.parts[name].without) for name in sets]
        return dict(
            zip(sets, (yield from self._computed(tables, computation, f"transcripts/{model.key}")), strict=True)
        )

    def _with_lm(self, model: Recognizer, labelling: Computation) -> Iterator[Step]:
        """Gives the computation the LM, if that helps on dev."""
        stage, roles = self._stage, (self._given.train_sets, self._given.dev_sets)
        train, dev = (
            [self._table(name, self.parts[name].examples) for name in self._with_text(each)] for each in roles
        )
        profile, sentences = profile_of(stage, self._given.train_sets), sum(each.amount.utterances for each in train)
        if not dev or sentences < _LEAST_SENTENCES or 2 * profile.unspaced > profile.length:
            return

        def task(name: str, function: str, tables: list[Table], inputs: object, settings: Any, **params: Any) -> Task:
            identity, sources = (
                [inputs, *(self.parts[t.name].identity for t in tables)],
                [s for t in tables for s in t.sources],
            )
            lm = stage.work.interim_folder("adapt") / "lm.arpa"
            return self._task(
                name, "the LM", function, identity, settings | self._language, sources=sources, lm=lm, **params
            )

        estimating = task("lm", "khumbu.adapt.language_model:estimate_lm", train, "", stage.pick("lm_order"))
        yield Step([estimating], gigabytes=1)
        inputs, function = (
            [model.identity, lm := stage.stamps.of(estimating).digest],
            "khumbu.adapt.transcribing:tune_lm",
        )
        tuning = task(f"transcripts/{model.key}/lm", function, dev, inputs, labelling.settings, call=self._call(model))
        yield Step([tuning], uses_model=True, gigabytes=model.gigabytes)
        facts = stage.stamps.of(tuning).facts
        rates = "{1:.1f}% with it, and {0:.1f}% without".format(*facts["rates"])
        stage.note(
            f"{model.name} labels {'with' if facts['weighting'] else 'without'} an LM: on dev, its WER is {rates}"
        )
        if facts["weighting"]:
            labelling.settings["weighting"], labelling.inputs["lm"] = facts["weighting"], lm
            labelling.params["lm"] = estimating.params["lm"]

    # Adapting.

    def _adapting(self) -> Steps[Recognizer]:
        stage, given, best = self._stage, self._given, self._original
        for role in ("train", "dev"):
            if not any(amount_of(self.parts[name].examples).utterances for name in getattr(given, f"{role}_sets")):
                raise UserError(
                    f"--adapt needs {role} cuts of up to {self._longest} s that have people's text, and there are none."
                    + (" Dev chooses when to stop: name a dev set, or raise --dev-fraction." if role == "dev" else "")
                )
        dev, test, rounds = self._with_text(given.dev_sets), self._with_text(given.test_sets), list[str]()
        before = after = yield from self._scored(best, dev)
        examples, labels = {name: self.parts[name].examples for name in given.train_sets}, dict[str, Shards]()
        for number in range(1, given.adapt_rounds + 1):
            if number > 1:
                if best is self._original or not (labels := (yield from self.labels(best))):
                    break
                examples |= yield from self._confident(labels)
            model, line = yield from self._round(number, best, examples, labels)
            scores = yield from self._scored(model, dev)
            rounds.append(f"{line}; WER on dev {self._rate(scores):.2f}%")
            if best.transcribes and self._errors(scores) >= self._errors(after):
                rounds[-1] += f", which is no better than {self._rate(after):.2f}%, so it is not taken"
                break
            best, after = model, scores
        before, after = (
            before | (yield from self._scored(self._original, test)),
            after | (yield from self._scored(best, test)),
        )
        verdict = f"{stage.work.relative(ADAPTED_MODEL(stage.work))} is {best.name}"
        verdict += ", unchanged, since adapting did not help on dev" if best is self._original else ""
        errors = {name: [own[name].params["errors"] if own else "" for own in (before, after)] for name in after}
        digests = [stage.stamps.of(task).digest for task in (*before.values(), *after.values())]
        function, told = "khumbu.adapt.scoring:write_results", {"verdict": verdict, "rounds": rounds}
        results = self._task("results", "results", function, digests, told, errors=errors, results=self._results)
        yield Step(
            [results, self._task("model", "model", publish_model, best.identity, folder=best.folder)], on_driver=True
        )
        stage.findings += [*rounds, *stage.stamps.of(results).facts["lines"], verdict]
        return best

    def _confident(self, labels: dict[str, Shards]) -> Steps[dict[str, Selection]]:
        tasks = {
            name: self._task(
                f"{each.group}/confident",
                name,
                choose_labels,
                [self._table(name).digest, each.digest],
                {"longest": self._longest},
                sources=self._choosing(name).params["sources"],
                labels=each.files,
                examples=self.parts[name].examples,
            )
            for name, each in labels.items()
        }
        yield Step(list(tasks.values()), on_driver=True)
        return {n: msgspec.convert(self._stage.stamps.of(task).facts["chosen"], Selection) for n, task in tasks.items()}

    @property
    def _frozen(self) -> int:
        """How many of the encoder's layers stay as they are. The lower ones hear an accent, so they must learn."""
        config = self._original.config
        return config.num_hidden_layers if config.model_type == "whisper" and self._given.adapt_layers == "part" else 1

    def _examples(self, name: str, role: str, chosen: dict[str, Selection], labels: dict[str, Shards]) -> Steps[Task]:
        """The frozen layers are the original's in every round, so they run once on each cut."""
        model, work, variant = self._original, self._stage.work, f"activations/{self._original.key}-{self._frozen}"
        teacher = self._call(model, self._frozen)
        teacher = (
            Call.to("khumbu.adapt.whisper:Padded", teacher=teacher) if model.config.model_type == "whisper" else teacher
        )
        computation = Computation(
            Call.to("khumbu.teachers.targets:embeddings", teacher=teacher),
            {"teacher_precision": usual_precision(self._given)},
            {"weights": model.identity},
            {"without_context": True},
            gigabytes=model.gigabytes,
        )
        tables, archives = (
            [self._table(*pair) for pair in chosen.items()],
            work.interim_folder("adapt") / variant / "arrays",
        )
        stored = yield from self._computed(tables, computation, variant, archives=archives)
        shards = [
            shard
            for each in stored
            for shard in zip(
                each.cuts.sources,
                each.files,
                labels[each.cuts.name].files if each.cuts.name in labels else [ShardFiles("")] * len(each.files),
                strict=True,
            )
        ]
        # A later round adds activations of other cuts, which must not make this one stale.
        inputs = [
            (each.cuts.digest, [each.digest_of(at, each.cuts.bits(shard)) for at, shard in enumerate(each.cuts.shards)])
            for each in (*stored, *labels.values())
        ]
        params = {"shards": shards, "taken": sum((table.amount for table in tables), Amount())}
        task = self._task(
            name, role, "khumbu.adapt.examples:pack_examples", inputs, examples=work.interim("adapt", name), **params
        )
        yield Step([task], on_driver=True, in_summary=False)
        return task

    def _round(
        self, number: int, start: Recognizer, chosen: dict[str, Selection], labels: dict[str, Shards]
    ) -> Steps[tuple[Recognizer, str]]:
        """Its run is named after its settings and its examples, so any change to those trains a new one."""
        stage, given = self._stage, self._given
        train = yield from self._examples(f"examples/round{number}", "train", chosen, labels)
        dev = yield from self._examples("examples/dev", "dev", {n: self.parts[n].examples for n in given.dev_sets}, {})
        identity = digest(
            [
                [self.parts[name].identity for name in (*given.train_sets, *given.dev_sets)],
                [each.digest for each in labels.values()],
            ]
        )
        settings = (
            stage.pick("adapt_layers", "adapt_epochs", "adapt_lr", "world_size", "num_nodes")
            | seed_of_run(given)
            | self._language
        )
        settings |= {"start": start.identity, "frozen": self._frozen, "examples": identity}
        tag = f"{short_name(self._original.name)}-round{number}-{digest(settings)[:6]}"
        folder, examples = RunFolder(self._run_folder(tag=tag)), {t.label: t.params["examples"] for t in (train, dev)}
        places = {"folder": folder.root, "start": start.folder}
        starting = self._task(
            f"{tag}/start",
            tag,
            "khumbu.adapt.experiment:start_round",
            "",
            settings,
            examples=examples["train"],
            **places,
        )
        yield Step([starting], gigabytes=1)
        facts, seconds = stage.stamps.of(starting).facts, stage.stamps.of(train).facts["seconds"]
        plan = msgspec.convert(facts["plan"] | stage.pick("precision"), Plan)
        data = {"examples": examples, "identity": identity, "start": stage.work.relative(start.folder)}
        yield (step := training_step(stage, folder, "khumbu.adapt.experiment:AdaptingExperiment", plan, data, seconds))
        function, trained = "khumbu.adapt.experiment:save_model", stage.stamps.of(step.tasks[0]).digest
        saving = self._task(f"{tag}/model", tag, function, trained, model=folder.root / "model", **places)
        yield Step([saving], gigabytes=2 * start.gigabytes)
        saved = stage.stamps.of(saving)
        line = f"round {number} learnt from {hours(seconds)}, and epoch {saved.facts['epoch']} was its best"
        line += f"; new letters: {len(facts['letters'])}" if facts["letters"] else ""
        return start._replace(name=tag, folder=folder.root / "model", identity=saved.digest, transcribes=True), line


def publish_model(job: Job) -> None:
    (target := job.output(ADAPTED_MODEL(job.work))).mkdir()
    for path in job.path("folder").iterdir():
        if path.is_file() and not path.name.startswith("."):
            shutil.copyfile(path, target / path.name)
