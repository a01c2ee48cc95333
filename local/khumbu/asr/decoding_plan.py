"""Stage 12's tasks."""

from collections import Counter
from pathlib import Path
from typing import Any

from khumbu import stages
from khumbu.code.reference import Function
from khumbu.digests import digest, file_state
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Task
from khumbu.errors import UserError
from khumbu.models.records import find_model
from khumbu.table.calls import Call
from khumbu.table.shards import Computation, Shards
from khumbu.table.table import Table
from khumbu.text.normalize import LANGUAGE_RULES, in_order
from khumbu.text.profile import language_setting, main_language, profile_of, scoring_settings, sets_with_text
from khumbu.training.folder import RunFolder, read_record

_ALPHAS, _BETAS = (0.5, 1.0, 1.5, 2.0, 3.0), (-5.0, -3.5, -2.0, -0.5, 1.0, 3.0)
_UNTUNED = {"alpha": 2.5, "beta": 0.3}
_TUNING_SECONDS, _TUNING_BEAM = 3600, 32
_UNSPACED_SHARE = 0.05


def lm_unit_of(stage: Stage) -> str:
    """Unasked, the LM that we estimate is of words, unless much of the text has no spaces to part them."""
    if stage.settings.lm_unit or stage.settings.lm:
        return stage.settings.lm_unit or "word"
    profile = profile_of(stage, stage.settings.train_sets)
    return "char" if profile.unspaced > _UNSPACED_SHARE * profile.length else "word"


class DecodingPlan:
    def __init__(self, stage: Stage, folder: RunFolder, checkpoint: str, files: Path) -> None:
        self._stage, self._settings, self._folder, self.files = stage, stage.settings, folder, files
        self._checkpoint = checkpoint
        self._group = f"{folder.root.name}/{self._checkpoint}"

    def posteriors(self, name: str) -> Shards:
        stage, variant = self._stage, f"{self._group}/posteriors"
        call = Call.to("khumbu.asr.posteriors:Posteriors", folder=self._folder.root, checkpoint=self._checkpoint)
        computation = Computation(
            call, {}, _weights_in(stage, self._folder, self._checkpoint), {"without_context": True}
        )
        archives = stage.work.interim_folder(stage.info.name) / variant / stage.key(name)
        return Shards(stage, Table(stage, name, copies=False), computation, variant=variant, archives=archives)

    def lm(self) -> Task:
        stage, settings, folder, record = self._stage, self._settings, self._folder, read_record(self._folder)
        source = settings.lm or settings.lm_text or folder.training_text
        is_own = source == folder.training_text
        if not source.is_file():
            way_on = "--lm or --lm-text gives the beam search its LM."
            raise UserError(f"{source} is missing; {way_on}") if is_own else NotReady(f"{source} is missing")
        # The training text has been through the rules, and a user's text is put through the same.
        rules = in_order(record.settings["text_rules"]) if record and settings.lm_text else []
        estimation = stage.pick("lm_order") | {"lm_unit": lm_unit_of(stage), "text_rules": rules}
        if LANGUAGE_RULES.intersection(rules):
            estimation |= language_setting(main_language(stage, settings.train_sets))
        if estimation["lm_unit"] == "char" and (pieces := folder.root / "bpe.model").is_file():
            estimation["pieces"] = stage.work.relative(pieces)
        return stage.task(
            f"{folder.root.name}/lm",
            "LM",
            "khumbu.lm.getting:take_lm" if settings.lm else "khumbu.lm.getting:estimate_lm",
            settings={} if settings.lm else estimation,
            inputs={"source": digest(source.stat().st_size) if is_own else file_state(source)},
            params={"source": source, "lm": self.files / "lm.arpa"},
        )

    def search(self, posteriors: Shards, method: str, settings: dict[str, Any], lm: Task | None) -> Shards:
        return self._on_posteriors(posteriors, method, "khumbu.asr.searching:search_shard", settings, lm)

    def trials(
        self, sets: tuple[str, ...], posteriors: dict[str, Shards], search: dict[str, Any], lm: Task | None
    ) -> list[Task]:
        """With a narrow beam, on about an hour of each dev set at most."""
        alpha, beta = self._settings.alpha, 0.0 if search["lm_unit"] == "char" else self._settings.beta
        settings = search | scoring_settings(self._stage, sets) | {"beam_size": min(_TUNING_BEAM, search["beam_size"])}
        settings |= {"alphas": _ALPHAS if alpha is None else [alpha], "betas": _BETAS if beta is None else [beta]}
        trials = []
        for name in sets_with_text(self._stage, sets):
            seconds = 0.0
            for task in self._on_posteriors(
                posteriors[name], "tuning", "khumbu.asr.searching:try_weights", settings, lm
            ).tasks:
                trials += [task] if seconds < _TUNING_SECONDS else []
                seconds += task.seconds
        return trials

    def weights(self, sets: tuple[str, ...], trials: list[Task]) -> dict[str, float]:
        if not trials:
            return _UNTUNED | {name: each for name, each in self._stage.pick(*_UNTUNED).items() if each is not None}
        errors: Counter[tuple[float, float]] = Counter()
        for count, alpha, beta in (each for task in trials for each in self._stage.stamps.of(task).facts["trials"]):
            errors[alpha, beta] += count
        alpha, beta = min(errors, key=lambda pair: (errors[pair], abs(pair[0] - 1.5), abs(pair[1])))
        self._stage.note(f"tuned on {' '.join(sets)}: alpha {alpha:g}, beta {beta:g}")
        return {"alpha": alpha, "beta": beta}

    def score(self, searched: Shards, method: str, search: dict[str, Any]) -> Task:
        settings = search | scoring_settings(self._stage, [searched.cuts.name])
        params = {"folder": self.files, "method": f"{method}-{self._checkpoint}", "heard": self._folder.training_audio}
        return searched.join(
            "khumbu.asr.scores:score_set", settings, _weights_in(self._stage, self._folder, self._checkpoint), params
        )

    def summary(self, name: str, results: dict[tuple[str, str], dict[str, Any]]) -> Task:
        own = {method: facts for (set_name, method), facts in results.items() if set_name == name}
        return self._stage.task(
            f"{self._group}/summary/{self._stage.key(name)}",
            name,
            "khumbu.asr.scores:write_summaries",
            inputs={"scores": digest(own)},
            params={"set": name, "checkpoint": self._checkpoint, "results": own, "folder": self.files},
        )

    def _on_posteriors(
        self, posteriors: Shards, variant: str, function: Function, settings: dict[str, Any], lm: Task | None
    ) -> Shards:
        stamp, files = lm and self._stage.stamps.of(lm), posteriors.files
        inputs = {"lm": digest([stamp.outputs, stamp.facts])} if stamp else {}
        params = {"folder": self._folder.root, "lm": stamp.facts["path"] if stamp else ""}
        return Shards(
            self._stage,
            posteriors.cuts,
            Computation(function, settings, inputs, params),
            variant=f"{self._group}/{variant}",
            of_text=variant == "tuning",
            is_summed=variant == "tuning",
            of_shard=lambda n, bits: ({"posteriors": posteriors.digest_of(n, bits)}, {"posteriors": files[n]}),
        )


def _weights_in(stage: Stage, folder: RunFolder, checkpoint: str) -> dict[str, str]:
    path = folder.checkpoint(checkpoint)
    return {"checkpoint": find_model(stage.work, str(path), "--checkpoint").identity if path.is_file() else ""}


def all_scores(stage: Stage) -> list[dict[str, Any]]:
    """Of every student. Those without distillation come first, as the others are compared with the first."""
    rows = []
    for name in stage.stamps.names(stage.info.name, shards=False):
        if not (stamp := stage.stamps.find(stage.info.name, name)) or "wer" not in stamp.facts:
            continue
        tag, checkpoint, method, key, _ = name.split("/")
        record = read_record(folder := RunFolder(stage.earlier(stages.TRAIN).run_folder(tag=tag)))
        if record and _weights_in(stage, folder, checkpoint).items() <= stamp.inputs.items():  # not trained further
            weights = ", alpha {alpha:g}, beta {beta:g}".format(**stamp.settings) if "alpha" in stamp.settings else ""
            counts = next(file for file in stamp.outputs if Path(file).name.startswith("counts-"))
            row = {"set": key.removeprefix(stage.key("")), "method": f"{method}-{checkpoint}", "tag": tag}
            row |= {"weights": weights, "counts": counts}
            rows.append(row | stamp.facts | {"distilled": bool(record.settings["codebook_loss_scale"])})
    return sorted(rows, key=lambda row: (row["set"], row["method"], row["distilled"], row["tag"]))


def results_task(stage: Stage, table: Path) -> Task:
    params = {"rows": (rows := all_scores(stage)), "results": table}
    return stage.task(
        "results", table.name, "khumbu.asr.scores:write_results", inputs={"scores": digest(rows)}, params=params
    )
