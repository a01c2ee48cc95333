"""Stage 9: codebook indexes for every training cut, in a folder that icefall takes as --manifest-dir."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import order_settings
from khumbu.digests import digest
from khumbu.distill.base import DistillationStage
from khumbu.distill.quantizer_stage import QuantizerStage
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.features.fbank_stage import FbankStage
from khumbu.features.plan import ALL_SHUFFLED, SetPlan, all_shuffled_step, pieces_step
from khumbu.foreign.manifests import manifests_in
from khumbu.foreign.table import table_task
from khumbu.models.store import fetch_model, find_model
from khumbu.settings.stages import STAGES


class Published(NamedTuple):
    plans: dict[str, SetPlan]
    origin: dict[str, Any]  # what gives the indexes their meaning
    frame_shift: float


class CodebooksStage(DistillationStage):
    info = STAGES["codebooks"]
    published: Published  # once its steps have been planned

    def needs(self) -> list[Stage]:
        if not self.settings.train_sets:
            return []
        if self.given_elsewhere:
            return [FbankStage(self.run, self.sets)]
        return [FbankStage(self.run, self.sets), QuantizerStage(self.run, self._fitted_on)]

    @property
    def _covered(self) -> tuple[str, ...]:
        """Pre-training on the indexes validates on them too."""
        return self.settings.train_sets + (self.settings.dev_sets if "teacher" in self.settings.label_sets else ())

    @property
    def _indexed(self) -> tuple[str, ...]:
        return tuple(name for name in self.sets if name in self._covered)

    @property
    def _fitted_on(self) -> tuple[str, ...]:
        return self.train_sets or (self.settings.train_sets if self._indexed else ())

    def prepare(self) -> list[str]:
        notices = super().prepare()
        if self.settings.codebook_indexes:
            manifests_in(self.settings.codebook_indexes, "--codebook-indexes")
        elif self.settings.quantizer:
            fetch_model(self.work, str(self.settings.quantizer), "--quantizer", self._check_quantizer)
        return notices

    def _check_quantizer(self, path: Path) -> None:
        from khumbu.quantizer.checkpoint import load_checkpoint

        if not path.is_file():
            raise UserError(f"--quantizer {path} is not a file.")
        (books, _, width), teacher = load_checkpoint(path)[0].shape, self.teacher().config
        if width != teacher.hidden_size:
            raise UserError(
                f"--quantizer {path} is for embeddings of {width} values, and --teacher {self.settings.teacher} "
                f"gives {teacher.hidden_size}. Name the teacher and the --embedding-layer that it was trained on."
            )
        self._require_codebooks(books, f"--quantizer {path}")

    def _require_codebooks(self, books: int, source: str) -> None:
        if books != self.settings.num_codebooks:
            raise UserError(f"{source} has {books} codebooks; give --num-codebooks {books}.")

    @property
    def _shape(self) -> tuple[int, int]:
        return self.settings.embedding_layer, self.settings.num_codebooks

    @property
    def _variant(self) -> str:
        return "layer{}_cb{}".format(*self._shape)

    def steps(self) -> Iterator[Step]:
        if self.settings.train_sets:
            yield from self._index() if self._indexed else ()
            names = (
                f"{self._variant}/{self.key(n)}/manifest" for n in self.settings.all_sets if n not in self._covered
            )
            former = tuple(name for name in names if self.stamps.find(self.info.name, name))
            yield Step([self._link_task()], on_driver=True, withdrawn=former)

    def findings(self) -> list[str]:
        if not self.settings.train_sets:
            return ["codebooks: there is no training set"]
        return [f"codebooks: icefall's --manifest-dir is {self.work.vq_fbank(*self._shape)}"]

    def _index(self) -> Iterator[Step]:
        if given := self.settings.codebook_indexes:
            nearby = sorted(given.rglob("*.h5") if given.is_dir() else given.parent.glob("*.h5"))
            manifests = manifests_in(given, "--codebook-indexes")
            table = table_task(self, self._variant, "indexes", "codebook_indexes", manifests, nearby)
            yield Step([table], on_driver=True)
            facts = self.stamps.of(table).facts
            self._require_codebooks(facts["width"], f"--codebook-indexes {given}")
            origin = {"indexes": facts["content"]}
            plans = self._plans("khumbu.foreign.indexes:copy_indexes", origin, {}, {"table": table.params["table"]})
            yield Step([task for plan in plans for task in plan.tasks])
            yield from self._publish(plans, origin, facts["frame_shift"])
            return
        teacher, (identity, search, file) = self.teacher(), self.quantizer()
        origin = teacher.settings | {"quantizer": identity}
        plans = self._plans(
            "khumbu.distill.indexes:index_shard",
            origin | self.pick("embedding_layer") | {"search": search},
            teacher.inputs,
            teacher.params | {"quantizer": file},
        )
        yield Step([task for plan in plans for task in plan.tasks], uses_model=True, gigabytes=teacher.gigabytes)
        yield from self._publish(plans, origin, teacher.config.hop / teacher.config.sampling_rate)

    def quantizer(self) -> tuple[str, str, str]:
        """Its id, the search that suits it, and its file."""
        if self.settings.quantizer:
            given = find_model(self.work, str(self.settings.quantizer), "--quantizer")
            return given.identity, "both", given.folder
        facts = self.stamps.get("quantizer", self.quantizer_name).facts
        return facts["id"], facts["search"], self.quantizer_file

    def _plans(
        self, function: str, settings: dict[str, Any], inputs: dict[str, str], params: dict[str, Any]
    ) -> list[SetPlan]:
        return [
            SetPlan(
                self,
                ShardedSet(self, name, copies=True),
                function,
                settings,
                variant=self._variant,
                inputs=inputs,
                params=params,
                archives=(self.work.vq_archives(*self._shape, name), ".h5"),
            )
            for name in self._indexed
        ]

    def _publish(self, plans: list[SetPlan], origin: dict[str, Any], frame_shift: float) -> Iterator[Step]:
        self.published = Published(dict(zip(self._indexed, plans, strict=True)), origin, frame_shift)
        clearing = self.task(
            f"{self._variant}/cleared",
            "other indexes",
            "khumbu.distill.folder:withdraw_other_indexes",
            settings=origin,
            params={"variant": self._variant},
        )
        yield Step([clearing], on_driver=True)

        fbank = FbankStage(self.run, self._indexed)
        manifest_of = partial(self.work.vq_cuts, *self._shape)
        joins = [
            plan.join_task(
                "khumbu.distill.folder:join_indexes",
                origin | order_settings(self, name),
                inputs={"the fbank cuts": self.stamps.get("fbank", f"{self.key(name)}/manifest").digest},
                params={
                    "features": fbank.features(fbank.plan(name)),
                    "frame_shift": frame_shift,
                    "manifest": self.work.relative(manifest_of(name)),
                    "variant": self._variant,
                },
            )
            for name, plan in zip(self._indexed, plans, strict=True)
        ]
        yield Step(joins, on_driver=True)
        yield all_shuffled_step(self, self._variant, manifest_of)
        yield pieces_step(self, joins, manifest_of)

    def _link_task(self) -> Task:
        """Training cuts are never linked: a run would take them for cuts with indexes."""
        indexed = (*self._covered, ALL_SHUFFLED)
        taken = tuple(self.work.fbank_cuts(name).name for name in indexed)
        others = sorted(path.name for path in self.work.fbank.glob("*.jsonl.gz") if path.name not in taken)
        held_out = [self.work.fbank_cuts(name).name for name in self.settings.all_sets if name not in indexed]
        return self.task(
            f"{self._variant}/links",
            "links",
            "khumbu.distill.folder:link_other_manifests",
            inputs={"the list of other manifests": digest([others, held_out])},
            params={
                "names": others,
                "held_out": held_out,
                "folder": self.work.relative(self.work.vq_fbank(*self._shape)),
                "variant": self._variant,
            },
        )
