"""Where stage 9's indexes come from: the teacher and a quantizer, or another tool's files."""

from pathlib import Path
from typing import Any, NamedTuple

from khumbu.corpora.cut_manifests import manifests_in
from khumbu.deferred import on_first_use
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.steps.imports.table import table_task
from khumbu.steps.models import fetch_model, find_model
from khumbu.steps.shards import Function
from khumbu.steps.teacher.base import TeacherStage

with on_first_use():
    from khumbu.quantizer.checkpoint import load_checkpoint
    from khumbu.steps.extraction import extract_shard
    from khumbu.steps.imports.indexes import copy_indexes
    from khumbu.teachers.targets import indexes


class Indexes(NamedTuple):
    """The parts of a shard's task."""

    origin: dict[str, Any]  # the settings that give the indexes their meaning
    frame_shift: float
    function: Function
    params: dict[str, Any]
    settings: dict[str, Any] = {}  # noqa: RUF012
    inputs: dict[str, str] = {}  # noqa: RUF012
    gigabytes: float = 0.5


class ComputedIndexes:
    def __init__(self, stage: TeacherStage) -> None:
        self._stage, self._settings = stage, stage.settings

    def prepare(self) -> None:
        if self._settings.quantizer:
            fetch_model(self._stage.work, str(self._settings.quantizer), "--quantizer", self._check_quantizer)

    def listing(self) -> Step:
        return Step([])

    def indexes(self) -> Indexes:
        teacher, (identity, search, file) = self._stage.chosen.in_use(), self.quantizer()
        layer, frame_shift = self._settings.embedding_layer, teacher.config.hop / teacher.config.sampling_rate
        params = teacher.extraction(indexes, layer=layer, quantizer=file, search=search)
        origin, settings = teacher.settings | {"quantizer": identity}, {"embedding_layer": layer, "search": search}
        return Indexes(origin, frame_shift, extract_shard, params, settings, teacher.inputs, teacher.gigabytes)

    def quantizer(self) -> tuple[str, str, Path]:
        """Its id, the search that suits it, and its file."""
        if self._settings.quantizer:
            given = find_model(self._stage.work, str(self._settings.quantizer), "--quantizer")
            return given.identity, "both", Path(given.folder)
        trainer = self._stage.with_the_same_teacher("quantizer")
        facts = self._stage.stamps.get("quantizer", trainer.task_name).facts
        return facts["id"], facts["search"], trainer.checkpoint_file()

    def _check_quantizer(self, path: Path) -> None:
        if not path.is_file():
            raise UserError(f"--quantizer {path} is not a file.")
        (books, _, width), teacher = load_checkpoint(path)[0].shape, self._stage.chosen.in_use().config
        if width != teacher.hidden_size:
            raise UserError(
                f"--quantizer {path} is for embeddings of {width} values, and --teacher {self._settings.teacher} "
                f"gives {teacher.hidden_size}. Name the teacher and the --embedding-layer that it was trained on."
            )
        _require_codebooks(self._stage, books, f"--quantizer {path}")


class ImportedIndexes:
    def __init__(self, stage: Stage, variant: str) -> None:
        self._stage, self._variant, self._given = stage, variant, stage.settings.codebook_indexes

    def prepare(self) -> None:
        self._table()

    def listing(self) -> Step:
        return Step([self._table()], on_driver=True)

    def indexes(self) -> Indexes:
        facts = self._stage.stamps.of(table := self._table()).facts
        _require_codebooks(self._stage, facts["width"], f"--codebook-indexes {self._given}")
        return Indexes(
            {"indexes": facts["content"]}, facts["frame_shift"], copy_indexes, {"table": table.params["table"]}
        )

    def _table(self) -> Task:
        manifests, given = manifests_in(self._given, "--codebook-indexes"), self._given
        nearby = sorted(given.rglob("*.h5") if given.is_dir() else given.parent.glob("*.h5"))
        return table_task(self._stage, self._variant, "indexes", "codebook_indexes", manifests, nearby)


def _require_codebooks(stage: Stage, books: int, source: str) -> None:
    if books != stage.settings.num_codebooks:
        raise UserError(f"{source} has {books} codebooks; give --num-codebooks {books}.")
