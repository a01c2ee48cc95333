#!/usr/bin/env python3
"""With --adapt or --missing-text label: fine-tune a model on your texts, and transcribe the cuts that have none.

The result is exp/adapt/model/, a plain transformers folder. Its error rates are in exp/adapt/RESULTS.md.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from khumbu import Computation, Output, Stage, Step, option, stage
from khumbu.adapt.plan import AdaptingPlan, Recognizer
from khumbu.changes.stage import Rewriting
from khumbu.cli.main import run_stage
from khumbu.engine.executors.choice import expects_gpus
from khumbu.errors import UserError
from khumbu.files import ADAPTED_MODEL
from khumbu.models.folder import model_source
from khumbu.models.records import fetch_model
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.settings.common import Settings
from khumbu.table.columns import ShardFiles
from khumbu.table.shards import Shards
from khumbu.table.table import Table
from khumbu.teachers.config import MORE_FILES
from khumbu.teachers.stage import PACKAGES, settle_precision
from khumbu.teachers.table import read_teacher_config
from khumbu.text.profile import default_language, language_setting
from khumbu.training.step import require_enough_jobs


@stage(name="adapt")
class Adapt(Stage):
    """with --adapt or --missing-text label: fine-tune, and label"""

    asked_for_by = "--adapt, or --missing-text label"
    turn = 3.5  # after the steps that change the sound, and before those that change the text
    model, results = ADAPTED_MODEL, Output("exp/adapt/RESULTS.md", "its error rates, before and after")
    run_folder = Output("exp/adapt/{tag}", "each round's checkpoints, train.log and model")
    sections = (sections.ADAPTING,)
    pools_training_sets = True

    adapt: str | None = option(
        None, "the CTC teacher or Whisper model to fine-tune, by hub name or folder", model_source
    )
    adapt_rounds: int = option(
        1, "each round after the first also learns from the more confident half of the labels", v.integer(1, 10)
    )
    adapt_layers: str = option(
        "auto",
        "part trains a CTC model's attention, or Whisper's decoder; auto takes part on a CPU, and all on a GPU",
        v.Choice("auto", "part", "all"),
    )
    adapt_epochs: int | None = option(
        None, "the most epochs of a round; by default 3 to 12, by the hours", v.integer(1, 1000)
    )
    adapt_lr: float | None = option(
        None, "the highest learning rate; by default one for the model's width", v.number(1e-9, 1)
    )
    also_takes = (
        *("missing_text", "transcriber", "language", "teacher_precision", "lm_order"),
        *("precision", "training_seed", "world_size", "num_nodes"),
    )

    @classmethod
    def as_asked(cls, settings: Settings, work_dir: Path) -> type[Stage] | None:
        return Labelling if settings.missing_text == "label" else cls if settings.adapt else None

    def needs(self) -> list[Stage]:
        return [self.earlier("cuts", self.settings.all_sets)]

    def packages(self) -> tuple[str, ...]:
        return (*PACKAGES, "transformers", "lhotse", "kaldialign", "tensorboard", "flashlight", "scipy")

    def idle_options(self) -> dict[str, str]:
        return {} if self.adapt else dict.fromkeys(self.options(), "it needs --adapt")

    def prepare(self) -> list[str]:
        flag, source = ("--adapt", self.adapt) if self.adapt else ("--transcriber", self.settings.transcriber)
        if source == "none":
            raise UserError("--missing-text label needs a model. Name one in --adapt or --transcriber.")
        if Path(source).is_relative_to(self.model()):
            raise UserError(
                f"{flag} {source} is where this stage writes. Copy that folder elsewhere, and name the copy."
            )
        fetch_model(self.work, source, flag, partial(read_teacher_config, name=f"{flag} {source}"), MORE_FILES)
        model = Recognizer.named(self, source, flag)
        if not model.transcribes and (not self.adapt or model.config.model_type == "whisper"):
            raise UserError(f"{flag} {source} cannot transcribe. It needs a CTC head, or Whisper's tokenizer.")
        if self.adapt and model.config.num_hidden_layers < 2:
            raise UserError(f"--adapt {source} has one layer, and at least two are needed.")
        require_enough_jobs(self)
        settle_precision(self.run)
        if self.adapt and self.adapt_layers == "auto":
            self.run.configuration.choose(adapt_layers="all" if expects_gpus(self.run.options) else "part")
        return []

    def _plan(self) -> AdaptingPlan:
        return AdaptingPlan(self, self.run_folder, self.results())

    def steps(self) -> Iterator[Step]:
        yield from self._plan().steps()


class Labelling(Adapt, Rewriting):
    """It also gives the training cuts that have no text the model's. Dev and test get none."""

    changes, is_light = "text", True

    def steps(self) -> Iterator[Step]:
        plan = self._plan()
        model = yield from plan.steps()
        self._transcripts = yield from plan.labels(model)
        # A CTC model has one case, which need not be that of people's texts.
        in_capitals = any(plan.parts[name].is_in_capitals for name in self.settings.train_sets)
        case = ["upper"] if in_capitals else [] if model.config.model_type == "whisper" else ["lower"]
        self._labelling = {"source": model.name, "case": case} | language_setting(default_language(self.settings))
        yield from Rewriting.steps(self)

    def computation(self) -> Computation:
        return Computation("khumbu.adapt.labels:label_shard", getattr(self, "_labelling", {}), takes_a_gpu="never")

    def plan_shards(self, cuts: Table) -> Shards:
        own = self._transcripts.get(cuts.name)
        files = own.files if own else [ShardFiles("")] * len(cuts.shards)

        def of_shard(place: int, bits: int) -> tuple[dict[str, str], dict[str, ShardFiles]]:
            transcripts = own.digest_of(place, bits) if own else ""
            return {"transcripts": transcripts, "cuts": cuts.digest_of_all}, {"transcripts": files[place]}

        return Shards(self, cuts, self.computation(), of_text=True, of_shard=of_shard, choice="")

    def seconds_to_compute(self) -> float:
        return 0.0


if __name__ == "__main__":
    run_stage(Adapt)
