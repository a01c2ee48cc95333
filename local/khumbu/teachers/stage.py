"""What the stages that run a teacher share."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from khumbu.engine.executors.choice import expects_gpus
from khumbu.engine.info import StageName
from khumbu.engine.run import Run
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.errors import Unavailable, UserError
from khumbu.files import ADAPTED_MODEL
from khumbu.models.folder import short_name
from khumbu.models.placement import precisions_to_try
from khumbu.models.records import Model, fetch_model, find_model
from khumbu.settings.common import Settings
from khumbu.table.calls import Call, own_model
from khumbu.teachers.choice import ADAPTED, precisions_in, sources_in, teachers_of
from khumbu.teachers.config import FILES_TO_TRANSCRIBE, MORE_FILES, TeacherConfig
from khumbu.teachers.table import load_teacher, read_teacher_config

PACKAGES = ("soundfile", "soxr", "h5py", "torch", "safetensors", "numba")
_FLAG = "--teacher"
S = TypeVar("S", bound="TeacherStage")


@dataclass
class TeacherInUse:
    """The parts of a task that runs the teacher."""

    config: TeacherConfig
    settings: dict[str, Any]
    identity: str
    call: Callable[..., Call]  # takes `layer`, which is None for transcribing
    lacks: str = "way to transcribe"
    gigabytes: float = 2

    @staticmethod
    def of(model: Model, config: TeacherConfig, settings: dict[str, Any]) -> "TeacherInUse":
        lacks = "" if config.has_ctc_head and "vocab.json" in model.files else "CTC head with a vocab.json"
        if config.model_type == "whisper":
            lacks = " or ".join(name for name in FILES_TO_TRANSCRIBE if not Path(model.folder, name).is_file())
        call = partial(Call.to, load_teacher, folder=Path(model.folder), precision=settings["teacher_precision"])
        # Each worker packs its own copy of the weights.
        return TeacherInUse(config, settings, model.identity, call, lacks, 1 + model.gigabytes)

    @property
    def inputs(self) -> dict[str, str]:
        return {"teacher_files": self.identity}

    @property
    def method(self) -> str:
        return "greedy_search" if self.config.model_type == "whisper" else "ctc_greedy_search"

    def transcribing(self, **more: Any) -> dict[str, Any]:
        """The params of such a task."""
        return {"call": self.call(layer=None, **more)}


def settle_precision(run: Run) -> None:
    if run.settings.teacher_precision == "auto":
        names = precisions_to_try(run.options)
        run.configuration.choose(teacher_precision=names if names[1:] else names[0])


def usual_precision(settings: Settings) -> str:
    """The fastest that is named, though int8 only if no other is."""
    if settings.teacher_precision == "auto":
        raise NotReady("the teacher's precision has not been chosen yet")
    return next((each for each in precisions_in(settings.teacher_precision) if each != "int8"), "int8")


class ChosenTeacher:
    def __init__(self, stage: Stage, source: str, layer: tuple[str, int]) -> None:
        """`layer` is the deepest that the stage reads, with the option that names it."""
        self._run, self._source, self._layer = stage.run, source, layer
        self.name, self._own = short_name(source), own_model(stage, "teacher", source)
        self._is_adapted = source == ADAPTED and not self._own
        if self._is_adapted:
            self._source = str(ADAPTED_MODEL(stage.work))

    @property
    def _is_yet_to_be_adapted(self) -> bool:
        return self._is_adapted and not Path(self._source).is_dir()

    def fetch(self) -> None:
        memory, key = self._run.memory, (_FLAG, self._source)
        if self._is_yet_to_be_adapted:
            if not self._run.settings.adapt:
                raise UserError(f"--teacher {ADAPTED} needs --adapt MODEL.")
            settle_precision(self._run)
            return
        if self._own:
            self._own.prepare()
        elif key not in memory:  # the hub is asked once for all the stages
            try:
                fetch_model(self._run.work, self._source, _FLAG, self._checked_config, MORE_FILES)
                memory[key] = None
            except Unavailable as error:
                memory[key] = error.why
        if memory.get(key):
            raise Unavailable(memory[key], 'Give --teacher FOLDER, or --skip-stages "7 8 9".')
        settle_precision(self._run)
        self.in_use()  # checks this stage's layer

    def fetch_to_transcribe(self, flag: str) -> None:
        def require_head(folder: Path) -> None:
            if not (
                read_teacher_config(folder, f"--teacher {self._source}").has_ctc_head
                and (folder / "vocab.json").is_file()
            ):
                raise UserError(f"{self._source} has no CTC head with a vocab.json. Name one that has, in {flag}.")

        if self._is_yet_to_be_adapted:
            raise UserError(f"there is no {ADAPTED} model yet. First run --adapt MODEL --stop-stage adapt.")
        if self._own:
            raise UserError(f"{self._source} cannot transcribe. Name a CTC model in {flag}.")
        try:
            fetch_model(self._run.work, self._source, flag, require_head)
        except Unavailable as error:
            raise Unavailable(error.why, f"Give {flag} FOLDER.") from None
        settle_precision(self._run)

    @property
    def precisions(self) -> tuple[str, ...]:
        """Those that it may run in. A recipe's own teacher has none to choose from."""
        if self._run.settings.teacher_precision == "auto" and not self._own:
            raise NotReady("the teacher's precision has not been chosen yet")
        return () if self._own else precisions_in(self._run.settings.teacher_precision)

    def in_use(self, precision: str = "") -> TeacherInUse:
        if own := self._own:
            layers, width = own.shape
            config = TeacherConfig(own.name, None, width, layers, conv_stride=(own.hop,), sampling_rate=own.rate)
            return TeacherInUse(self._with_the_layer(config), {"teacher": self.name}, own.identity, own.call)
        if self._is_yet_to_be_adapted:
            raise NotReady("the teacher has not been adapted yet")
        model = find_model(self._run.work, self._source, _FLAG)
        config = self._checked_config(Path(model.folder))
        precision = precision or usual_precision(self._run.settings)
        return TeacherInUse.of(model, config, {"teacher": self.name, "teacher_precision": precision})

    def _checked_config(self, folder: Path) -> TeacherConfig:
        return self._with_the_layer(read_teacher_config(folder, f"--teacher {self._source}"))

    def _with_the_layer(self, config: TeacherConfig) -> TeacherConfig:
        flag, layer = self._layer
        if layer > config.num_hidden_layers:
            raise UserError(f"{flag} {layer}: {self._source} has layers 1 to {config.num_hidden_layers}.")
        return config


class TeacherStage(Stage):
    """Stages 7 to 9. Their results for one teacher are planned by a copy whose settings name just that one."""

    place: int | None = None  # among the teachers, of such a copy

    @property
    def settings(self) -> Settings:
        settings, place = self.run.settings, self.place or 0
        if isinstance(settings.embedding_layer, int) and " " not in settings.teacher:
            return settings
        (source, layer), quantizers = self._teachers[place], self._quantizers
        quantizer = quantizers[place % len(quantizers)] if quantizers else None
        return settings.replace(teacher=source, embedding_layer=layer, quantizer=quantizer)

    @property
    def _quantizers(self) -> list[str]:
        return sources_in(given) if (given := self.run.settings.quantizer) else []

    @property
    def _teachers(self) -> list[tuple[str, int]]:
        return teachers_of(self.run.settings.teacher, self.run.settings.embedding_layer)

    def adapting(self) -> list[Stage]:
        """The stage that makes one of the teachers, if any does."""
        is_made = self.settings.adapt and ADAPTED in sources_in(self.run.settings.teacher)
        return [self.earlier("adapt", self.settings.all_sets)] if is_made else []

    def each_teacher(self) -> list[Self]:
        copies = [copy.copy(self) for _ in self._teachers]
        for place, each in enumerate(copies):
            each.place = place
        return copies

    def with_the_same_teacher(self, name: StageName[S]) -> S:
        return self.earlier(name).each_teacher()[self.place or 0]

    def label(self, label: str) -> str:
        return f"{self.teacher_name} layer {self.settings.embedding_layer}, {label}" if self._teachers[1:] else label

    def packages(self) -> tuple[str, ...]:
        return (*PACKAGES, "transformers")

    @property
    def chosen(self) -> ChosenTeacher:
        return ChosenTeacher(self, self.settings.teacher, ("--embedding-layer", self.settings.embedding_layer))

    @property
    def teacher_name(self) -> str:
        return self.chosen.name

    @property
    def sample_group(self) -> str:
        """Results for other teachers, layers and samples keep their own stamps, so going back is free."""
        return f"{self.teacher_name}_layer{self.settings.embedding_layer}_utts{self.settings.num_utts}"

    @property
    def given_elsewhere(self) -> str:
        """The option, if any, that makes training a quantizer needless."""
        if self.settings.codebook_indexes and self.settings.quantizer:
            raise UserError('--codebook-indexes and --quantizer each say where indexes come from; set one to "".')
        if self._teachers[1:] and self.settings.codebook_indexes:
            raise UserError('--codebook-indexes is for one teacher. With several, set it to "".')
        if len(self._quantizers) not in (0, count := len(self._teachers)):
            raise UserError(f'--quantizer needs a file for each of the {count} teachers; or set it to "".')
        return (
            "--codebook-indexes"
            if self.settings.codebook_indexes
            else ("--quantizer" if self.settings.quantizer else "")
        )

    def prepare(self) -> list[str]:
        if self.settings.codebook_indexes:
            return []
        for each in self.each_teacher():
            each.chosen.fetch()
        names = precisions_in(self.settings.teacher_precision)
        is_slow = all(name.startswith("int") for name in names) and expects_gpus(self.run.options)
        advice = f"GPUs run --teacher-precision {names[-1]} as float32. bfloat16 is faster, and redoes what is made."
        return [advice] if is_slow else []
