"""Where stage 9's indexes come from: the teacher and a quantizer, or another tool's files."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from khumbu import stages
from khumbu.corpora.cut_manifests import manifests_in
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.features.lookup import table_task
from khumbu.models.records import fetch_model, find_model
from khumbu.table.columns import numbered
from khumbu.table.sample import fitting_steps
from khumbu.table.shards import Computation
from khumbu.table.table import Table
from khumbu.teachers.stage import TeacherInUse, TeacherStage

_CHECKED_UTTERANCES, _LEAST_SECONDS = 40, 30 * 60


class QuantizerFile(NamedTuple):
    identity: str
    search: str  # the one that suits its centres
    path: Path


class ComputedIndexes:
    def __init__(self, stage: TeacherStage, variant: str) -> None:
        self._stage, self._settings, self._variant = stage, stage.settings, variant

    def prepare(self) -> None:
        if self._settings.quantizer:
            fetch_model(self._stage.work, str(self._settings.quantizer), "--quantizer", self._check_quantizer)

    def preliminaries(self) -> Iterator[Step]:
        """The check of the precisions. int16 and float32 need none, nor does one that has made these indexes."""
        stage, names = self._stage, self._stage.chosen.precisions
        if self._is_too_small_to_check:
            return
        if not names[1:] and (names in ((), ("int16",), ("float32",)) or self._has_made_indexes()):
            return
        teacher, layer, quantizer = stage.chosen.in_use(), self._settings.embedding_layer, self.quantizer()
        calls = {name: teacher.call(layer=layer, precision=name) for name in (*names, "float32")}
        checking = Computation(
            "khumbu.teachers.precision:check_precisions",
            teacher.settings | stage.pick("embedding_layer", "teacher_precision", "seed"),
            teacher.inputs | {"quantizer": quantizer.identity},
            {"calls": calls, "names": names, "quantizer": quantizer.path, "search": quantizer.search},
            gigabytes=2 * teacher.gigabytes,
        )
        yield from fitting_steps(stage, self._group, stage.label("precision"), _CHECKED_UTTERANCES, checking)
        stamp = stage.stamps.get(stage.info.name, f"{self._group}/model")
        stage.detail(stage.label(stamp.facts["finding"]), news_of=stamp)

    @property
    def _is_too_small_to_check(self) -> bool:
        """The check would take longer than it could save, and int16 needs none."""
        stage, names = self._stage, self._stage.chosen.precisions
        if "int16" not in names or not names[1:] or self._is_checked:
            return False
        return sum(Table(stage, name, True).amount.seconds for name in self._settings.train_sets) < _LEAST_SECONDS

    @property
    def _group(self) -> str:
        return f"{self._variant}/precision_{self._stage.place or 0}"

    @property
    def _is_checked(self) -> bool:
        return bool(self._stage.stamps.find(self._stage.info.name, f"{self._group}/model"))

    @property
    def is_settled(self) -> bool:
        """Whether stage 9's precision is known."""
        return self._is_checked or self._is_too_small_to_check

    def _has_made_indexes(self) -> bool:
        stamp = self._stage.stamps.find(self._stage.info.name, f"{self._variant}/cleared")
        own = {numbered(name, self._stage.place or 0): value for name, value in self.origin().items()}
        return stamp is not None and own.items() <= stamp.settings.items()

    def teacher(self) -> TeacherInUse:
        """In the precision that the check has chosen, where there was a choice."""
        if not self._stage.chosen.precisions[1:]:
            return self._stage.chosen.in_use()
        if self._is_too_small_to_check:
            return self._stage.chosen.in_use("int16")
        stamp = self._stage.stamps.get(self._stage.info.name, f"{self._group}/model")
        return self._stage.chosen.in_use(stamp.facts["precision"])

    def origin(self) -> dict[str, Any]:
        """The settings that give the indexes their meaning."""
        return self.teacher().settings | {"quantizer": self.quantizer().identity}

    def quantizer_for_a_trial(self, folder: Path) -> QuantizerFile:
        """Before the quantizer is trained, one of random centres takes as long to search."""
        with suppress(NotReady):
            return self.quantizer()
        import numpy as np

        from khumbu.quantizer.checkpoint import save_checkpoint
        from khumbu.quantizer.codebooks import CODEBOOK_SIZE, Classifier

        shape = self._settings.num_codebooks, CODEBOOK_SIZE, self._stage.chosen.in_use().config.hidden_size
        centres, file = np.random.default_rng(0).standard_normal(shape, np.float32), folder / f"{shape[2]}.pt"
        rows = centres.reshape(-1, shape[2])
        return QuantizerFile(save_checkpoint(file, centres, Classifier(rows, rows[:, 0])), "beam", file)

    def quantizer(self) -> QuantizerFile:
        if self._settings.quantizer:
            given = find_model(self._stage.work, str(self._settings.quantizer), "--quantizer")
            return QuantizerFile(given.identity, "both", Path(given.folder))
        trainer = self._stage.with_the_same_teacher(stages.QUANTIZER)
        facts = self._stage.stamps.get("quantizer", trainer.task_name).facts
        return QuantizerFile(facts["id"], facts["search"], trainer.checkpoint_file())

    def _check_quantizer(self, path: Path) -> None:
        from khumbu.quantizer.checkpoint import load_checkpoint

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

    def preliminaries(self) -> Iterator[Step]:
        yield Step([self._table()], on_driver=True)

    def origin(self) -> dict[str, Any]:
        facts = self._stage.stamps.of(self._table()).facts
        _require_codebooks(self._stage, facts["width"], f"--codebook-indexes {self._given}")
        return {"indexes": facts["content"]}

    def computation(self) -> Computation:
        function, params = "khumbu.teachers.imported:copy_indexes", {"table": (table := self._table()).params["table"]}
        frame_shift = self._stage.stamps.of(table).facts["frame_shift"]
        return Computation(function, self.origin(), params=params, frames=frame_shift, takes_a_gpu="never")

    def _table(self) -> Task:
        manifests, given = manifests_in(self._given, "--codebook-indexes"), self._given
        nearby = sorted(given.rglob("*.h5") if given.is_dir() else given.parent.glob("*.h5"))
        return table_task(self._stage, self._variant, "indexes", "codebook_indexes", manifests, nearby)


def _require_codebooks(stage: Stage, books: int, source: str) -> None:
    if books != stage.settings.num_codebooks:
        raise UserError(f"{source} has {books} codebooks; give --num-codebooks {books}.")
