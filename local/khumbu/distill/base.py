"""What the stages that run a teacher share."""

from pathlib import Path
from typing import Any

from khumbu.distill.teacher_config import TeacherConfig, read_teacher_config
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.errors import Unavailable, UserError
from khumbu.executors.choice import expects_gpus
from khumbu.models.device import fastest_precision
from khumbu.models.store import Model, fetch_model, find_model
from khumbu.paths import short_name

_FLAG = "--teacher"
_NOTED = "the precision has been remarked on"


class DistillationStage(Stage):
    def modules(self) -> tuple[str, ...]:
        return ("soundfile", "soxr", "h5py", "torch", "safetensors", "numba")

    @property
    def given_elsewhere(self) -> str:
        """The option, if any, that makes training a quantizer needless."""
        if self.settings.codebook_indexes and self.settings.quantizer:
            raise UserError('--codebook-indexes and --quantizer each say where indexes come from; set one to "".')
        return "--codebook-indexes" if self.settings.codebook_indexes else "--quantizer" * bool(self.settings.quantizer)

    @property
    def teacher_source(self) -> str:
        return self.settings.teacher

    @property
    def layer(self) -> tuple[str, int]:
        """The deepest that it reads, with the option that names it."""
        return "--embedding-layer", self.settings.embedding_layer

    def prepare(self) -> list[str]:
        if not self.settings.codebook_indexes:
            self.fetch_teacher()
        is_slow = self.settings.teacher_precision == "int16" and expects_gpus(self.run.options)
        if self.settings.codebook_indexes or not is_slow or _NOTED in self.run.memory:
            return []
        self.run.memory[_NOTED] = True
        return ["GPUs run --teacher-precision int16 as float32. bfloat16 is faster, and redoes what int16 has made."]

    def fetch_teacher(self) -> None:
        if _FLAG not in self.run.memory:  # the hub is asked once for all three stages
            try:
                fetch_model(self.work, self.settings.teacher, _FLAG, check=self._checked_config)
                self.run.memory[_FLAG] = None
            except Unavailable as error:
                self.run.memory[_FLAG] = f'{error} Give --teacher FOLDER, or --skip-stages "7 8 9".'
        if self.run.memory[_FLAG]:
            raise Unavailable(self.run.memory[_FLAG])
        self._checked_config(Path(find_model(self.work, self.teacher_source, _FLAG).folder))  # for this stage's layer
        self.settle_precision()

    def settle_precision(self) -> None:
        if self.settings.teacher_precision == "auto":
            self.run.configuration.choose(teacher_precision=fastest_precision(self.run.options))

    def _checked_config(self, folder: Path) -> TeacherConfig:
        name, (flag, layer) = self.teacher_source, self.layer
        config = read_teacher_config(folder, name)
        if layer > config.num_hidden_layers:
            raise UserError(f"{flag} {layer}: {name} has layers 1 to {config.num_hidden_layers}.")
        return config

    def teacher(self) -> "TeacherInUse":
        model = find_model(self.work, self.teacher_source, _FLAG)
        config = self._checked_config(Path(model.folder))
        if self.settings.teacher_precision == "auto":
            raise NotReady("the teacher's precision has not been chosen yet")
        return TeacherInUse(model, config, {"teacher": self.teacher_name} | self.pick("teacher_precision"))

    @property
    def teacher_name(self) -> str:
        return short_name(self.teacher_source)

    @property
    def sample_group(self) -> str:
        """Results for other teachers, layers and samples keep their own stamps, so going back is free."""
        return f"{self.teacher_name}_layer{self.settings.embedding_layer}_utts{self.settings.num_utts}"

    @property
    def quantizer_name(self) -> str:
        return f"{self.sample_group}/cb{self.settings.num_codebooks}"

    @property
    def embeddings_file(self) -> str:
        s = self.settings
        return self.work.relative(self.work.embeddings(s.teacher, s.embedding_layer, s.num_utts))

    @property
    def quantizer_file(self) -> str:
        s = self.settings
        return self.work.relative(self.work.quantizer(s.teacher, s.embedding_layer, s.num_codebooks, s.num_utts))


class TeacherInUse:
    """The parts of a task that runs the teacher."""

    def __init__(self, model: Model, config: TeacherConfig, settings: dict[str, Any]) -> None:
        self.config, self.settings = config, settings
        self.can_transcribe = config.has_ctc_head and "vocab.json" in model.files
        self.inputs = {"the teacher's files": model.identity}
        self.params = {"teacher": model.folder}
        # Each worker packs its own copy of the weights.
        self.gigabytes = 1 + model.gigabytes
