"""Stage 12: decode the dev and test sets, and score them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from khumbu.asr.train_stage import TrainedStudent
from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import CutsStage
from khumbu.digests import digest, file_state
from khumbu.engine.stage import Run, Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.features.plan import SetPlan
from khumbu.models.store import find_model
from khumbu.paths import RunFolder, score_file
from khumbu.settings.stages import STAGES
from khumbu.text.normalize import LANGUAGE_RULES, in_order
from khumbu.text.normalize_stage import sets_with_text
from khumbu.text.profile import language_setting, main_language, profile_of, scoring_settings
from khumbu.training.runs import read_record

BEAM_SEARCH = "ctc_beam_search"
_ALPHAS, _BETAS = (0.5, 1.0, 1.5, 2.0, 3.0), (-5.0, -3.5, -2.0, -0.5, 1.0, 3.0)
_UNTUNED = {"alpha": 2.5, "beta": 0.3}
_TUNING_SECONDS, _TUNING_BEAM = 3600, 32
_UNSPACED_SHARE = 0.05


class DecodeStage(Stage):
    info = STAGES["decode"]

    def __init__(self, run: Run, sets: tuple[str, ...]) -> None:
        super().__init__(run, sets)
        settings = self.settings
        self._decoded = tuple(name for name in sets if name not in settings.train_sets)
        self._searches = BEAM_SEARCH in settings.decoding_method
        self._uses_lm = self._searches and settings.lm_unit != "none"
        is_open = settings.alpha is None or (settings.beta is None and self._lm_unit == "word")
        self._tuned_on = settings.dev_sets if self._decoded and self._uses_lm and is_open else ()
        self._heard = tuple(dict.fromkeys(self._tuned_on + self._decoded))

    @property
    def _lm_unit(self) -> str:
        """Unasked, the LM that we estimate is of words, unless much of the text has no spaces to part them."""
        if self.settings.lm_unit or self.settings.lm:
            return self.settings.lm_unit or "word"
        profile = profile_of(self, self.settings.train_sets)
        return "char" if profile.unspaced > _UNSPACED_SHARE * profile.length else "word"

    def needs(self) -> list[Stage]:
        return [CutsStage(self.run, self._heard), TrainedStudent(self.run, ())] if self._decoded else []

    def modules(self) -> tuple[str, ...]:
        return ("torch", "h5py", "kaldialign", *(["flashlight"] if self._searches else []))

    def prepare(self) -> list[str]:
        settings = self.settings
        if not settings.decoding_method:
            raise UserError("--decoding-method is empty; give ctc_greedy, ctc_beam_search or both.")
        if self._uses_lm and settings.lm and settings.lm_text:
            raise UserError('--lm and --lm-text each say where the LM comes from; set one to "".')
        for flag, path in (("--lm", settings.lm), ("--lm-text", settings.lm_text)):
            if self._uses_lm and path and not path.is_file():
                raise UserError(f"{flag} {path} is not a file.")
        return []

    def steps(self) -> Iterator[Step]:
        self._findings = []
        if not self._decoded:
            self._findings.append("there is no dev or test set among the sets")
            return
        student = TrainedStudent(self.run, ())
        student.steps()
        folder, checkpoint = student.folder, self.settings.checkpoint
        self._folder, self._group = folder, f"{folder.root.name}/{checkpoint}"
        posteriors = {name: self._posteriors_plan(name, folder) for name in self._heard}
        yield Step([task for plan in posteriors.values() for task in plan.tasks], uses_model=True, in_summary=False)

        methods: dict[str, tuple[dict[str, Any], Task | None]] = dict.fromkeys(
            self.settings.decoding_method, ({}, None)
        )
        if self._searches:
            lm = self._lm_task(folder) if self._uses_lm else None
            yield Step([lm] if lm else [], gigabytes=4)
            search = self.pick("beam_size", "cutoff_prob", "cutoff_top_n") | {"lm_unit": self._lm_unit}
            trials = self._trials(posteriors, search, lm)
            yield Step(trials, decodes=True)
            methods[BEAM_SEARCH] = search | self._weights(trials), lm
        plans = {
            (name, method): self._on_posteriors(posteriors[name], method, "search_shard", *methods[method])
            for name in self._decoded
            for method in methods
        }
        yield Step([task for plan in plans.values() for task in plan.tasks], decodes=True)

        scores = {
            (name, method): self._score_task(plan, method, methods[method][0]) for (name, method), plan in plans.items()
        }
        for place, method in enumerate(methods):
            yield Step([scores[name, method] for name in self._decoded], on_driver=True, in_summary=not place)
        results = {key: facts for key, task in scores.items() if (facts := self.stamps.of(task).facts)}
        self._findings += [f"{facts['line']} %CER {facts['cer']:.2f}%" for facts in results.values()]
        if any("scored_by" in task.settings for task in scores.values()):
            self._findings.append("in scripts without spaces, each character counts as a word")
        summaries = [self._summary_task(name, results) for name in dict.fromkeys(name for name, _ in results)]
        yield Step([*summaries, self._results_task()], on_driver=True)
        self._findings.append(f"the files are in {self.work.relative(folder.decoding)}")

    def _posteriors_plan(self, name: str, folder: RunFolder) -> SetPlan:
        checkpoint = self.settings.checkpoint
        variant = f"{self._group}/posteriors"
        return SetPlan(
            self,
            ShardedSet(self, name, copies=False),
            "khumbu.asr.posteriors:posteriors_of_shard",
            {},
            variant=variant,
            inputs=self._weights_in(folder, checkpoint),
            params={"folder": self.work.relative(folder.root), "checkpoint": checkpoint},
            archives=(self.work.interim_folder(self.info.name) / variant / self.key(name), ".h5"),
        )

    def _weights_in(self, folder: RunFolder, checkpoint: str) -> dict[str, str]:
        path = folder.checkpoint(checkpoint)
        return {"the checkpoint": find_model(self.work, str(path), "--checkpoint").identity if path.is_file() else ""}

    def _lm_task(self, folder: RunFolder) -> Task:
        settings, record = self.settings, read_record(folder)
        source = settings.lm or settings.lm_text or folder.training_text
        if source != folder.training_text and not source.is_file():
            raise NotReady(f"{source} is missing")
        if not source.is_file():
            raise UserError(f"{source} is missing; --lm or --lm-text gives the beam search its LM.")
        # The training text has been through the rules, and a user's text is put through the same.
        rules = in_order(record.settings["text_rules"]) if record and settings.lm_text else []
        is_own = source == folder.training_text
        estimation = self.pick("lm_order") | {"lm_unit": self._lm_unit, "text_rules": rules}
        if LANGUAGE_RULES.intersection(rules):
            estimation |= language_setting(main_language(self, settings.train_sets))
        if self._lm_unit == "char" and (pieces := folder.root / "bpe.model").is_file():
            estimation["pieces"] = self.work.relative(pieces)
        return self.task(
            f"{folder.root.name}/lm",
            "LM",
            "khumbu.lm.tasks:" + ("take_lm" if settings.lm else "estimate_lm"),
            settings={} if settings.lm else estimation,
            inputs={"its source": digest(source.stat().st_size) if is_own else file_state(source)},
            params={"source": self.work.relative(source), "lm": self.work.relative(folder.lm)},
        )

    def _on_posteriors(
        self, posteriors: SetPlan, variant: str, function: str, settings: dict[str, Any], lm: Task | None
    ) -> SetPlan:
        stamp = lm and self.stamps.of(lm)
        return SetPlan(
            self,
            posteriors.cuts,
            f"khumbu.asr.searching:{function}",
            settings,
            variant=f"{self._group}/{variant}",
            inputs={"the LM": digest([stamp.outputs, stamp.facts])} if stamp else {},
            params={"folder": self.work.relative(self._folder.root), "lm": stamp.facts["path"] if stamp else ""},
            of_text=variant == "tuning",
            of_shard=lambda n: (
                {"the posteriors": self.stamps.of(posteriors.tasks[n]).digest},
                {"posteriors": posteriors.files[n]},
            ),
        )

    def _trials(self, posteriors: dict[str, SetPlan], search: dict[str, Any], lm: Task | None) -> list[Task]:
        """With a narrow beam, on about an hour of each dev set at most."""
        alpha, beta = self.settings.alpha, 0.0 if self._lm_unit == "char" else self.settings.beta
        settings = (
            search | scoring_settings(self, self._tuned_on) | {"beam_size": min(_TUNING_BEAM, search["beam_size"])}
        )
        settings |= {"alphas": _ALPHAS if alpha is None else [alpha], "betas": _BETAS if beta is None else [beta]}
        trials = []
        for name in sets_with_text(self, self._tuned_on):
            seconds = 0.0
            for task in self._on_posteriors(posteriors[name], "tuning", "try_weights", settings, lm).tasks:
                trials += [task] if seconds < _TUNING_SECONDS else []
                seconds += task.seconds
        return trials

    def _weights(self, trials: list[Task]) -> dict[str, float]:
        if not trials:
            return {
                name: usual if (given := getattr(self.settings, name)) is None else given
                for name, usual in _UNTUNED.items()
            }
        errors: Counter[tuple[float, float]] = Counter()
        for count, alpha, beta in (trial for task in trials for trial in self.stamps.of(task).facts["trials"]):
            errors[alpha, beta] += count
        alpha, beta = min(errors, key=lambda pair: (errors[pair], abs(pair[0] - 1.5), abs(pair[1])))
        self._findings.append(f"tuned on {' '.join(self._tuned_on)}: alpha {alpha:g}, beta {beta:g}")
        return {"alpha": alpha, "beta": beta}

    def _score_task(self, plan: SetPlan, method: str, search: dict[str, Any]) -> Task:
        params = {"folder": self.work.relative(self._folder.decoding), "method": f"{method}-{self.settings.checkpoint}"}
        weights = self._weights_in(self._folder, self.settings.checkpoint)
        settings = search | scoring_settings(self, [plan.cuts.name])
        return plan.join_task("khumbu.asr.scores:score_set", settings, weights, params)

    def _summary_task(self, name: str, results: dict[tuple[str, str], dict[str, Any]]) -> Task:
        own = {method: facts for (set_name, method), facts in results.items() if set_name == name}
        return self.task(
            f"{self._group}/summary/{self.key(name)}",
            name,
            "khumbu.asr.scores:write_summaries",
            inputs={"the scores": digest(own)},
            params={
                "set": name,
                "checkpoint": self.settings.checkpoint,
                "results": own,
                "folder": self.work.relative(self._folder.decoding),
            },
        )

    def all_scores(self) -> list[dict[str, Any]]:
        """Students without distillation come first, as the others are compared with the first."""
        rows = []
        for name in self.stamps.names(self.info.name, shards=False):
            stamp, parts = self.stamps.find(self.info.name, name), name.split("/")
            if stamp and "wer" in stamp.facts and (record := read_record(folder := self.work.student(parts[0]))):
                tag, checkpoint, method, key, _ = parts
                if not self._weights_in(folder, checkpoint).items() <= stamp.inputs.items():
                    continue  # it has been trained further since
                set_name, method = key.removeprefix(self.key("")), f"{method}-{checkpoint}"
                weights = (
                    ", alpha {alpha:g}, beta {beta:g}".format(**stamp.settings) if "alpha" in stamp.settings else ""
                )
                counts = self.work.relative(score_file(folder.decoding, "counts", set_name, method))
                row = {"set": set_name, "method": method, "tag": tag, "weights": weights, "counts": counts}
                rows.append(row | stamp.facts | {"distilled": bool(record.settings["codebook_loss_scale"])})
        return sorted(rows, key=lambda row: (row["set"], row["method"], row["distilled"], row["tag"]))

    def _results_task(self) -> Task:
        rows, function = self.all_scores(), "khumbu.asr.scores:write_results"
        return self.task("results", "RESULTS.md", function, inputs={"the scores": digest(rows)}, params={"rows": rows})
