"""Stage 9: codebook indexes for every training cut, in a folder that icefall takes as --manifest-dir."""

from collections.abc import Iterator
from functools import partial

from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import order_settings
from khumbu.digests import digest
from khumbu.distill.base import DistillationStage
from khumbu.distill.quantizer_stage import QuantizerStage
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.features.fbank_stage import FbankStage
from khumbu.features.plan import ALL_SHUFFLED, SetPlan, all_shuffled_step, pieces_step
from khumbu.settings.stages import STAGES


class CodebooksStage(DistillationStage):
    info = STAGES["codebooks"]

    def needs(self) -> list[Stage]:
        if not self.settings.train_sets:
            return []
        return [FbankStage(self.run, self.sets), QuantizerStage(self.run, self.train_sets)]

    @property
    def _shape(self) -> tuple[int, int]:
        return self.settings.embedding_layer, self.settings.num_codebooks

    @property
    def _variant(self) -> str:
        return "layer{}_cb{}".format(*self._shape)

    def steps(self) -> Iterator[Step]:
        if self.train_sets:
            yield from self._index()
        if self.settings.train_sets:
            yield Step([self._link_task()], on_driver=True)

    def findings(self) -> list[str]:
        if not self.settings.train_sets:
            return ["codebooks: there is no training set"]
        return [f"codebooks: icefall's --manifest-dir is {self.work.vq_fbank(*self._shape)}"]

    def _index(self) -> Iterator[Step]:
        teacher = self.teacher()
        quantizer = self.stamps.get("quantizer", self.quantizer_name)
        origin = teacher.settings | {"quantizer": quantizer.facts["id"]}
        plans = [
            SetPlan(
                self,
                ShardedSet(self, name, copies=True),
                "khumbu.distill.indexes:index_shard",
                origin | self.pick("embedding_layer") | {"search": quantizer.facts["search"]},
                variant=self._variant,
                inputs=teacher.inputs,
                params=teacher.params | {"quantizer": self.quantizer_file},
                archives=(self.work.vq_archives(*self._shape, name), ".h5"),
            )
            for name in self.train_sets
        ]
        yield Step([task for plan in plans for task in plan.tasks], uses_model=True, gigabytes=teacher.gigabytes)

        clearing = self.task(
            f"{self._variant}/cleared",
            "other indexes",
            "khumbu.distill.folder:withdraw_other_indexes",
            settings=origin,
            params={"variant": self._variant},
        )
        yield Step([clearing], on_driver=True)

        fbank = FbankStage(self.run, self.train_sets)
        manifest_of = partial(self.work.vq_cuts, *self._shape)
        joins = [
            plan.join_task(
                "khumbu.distill.folder:join_indexes",
                origin | order_settings(self, name),
                inputs={"the fbank cuts": self.stamps.get("fbank", f"{self.key(name)}/manifest").digest},
                params={
                    "features": fbank.features(fbank.plan(name)),
                    "frame_shift": teacher.config.hop / teacher.config.sampling_rate,
                    "manifest": self.work.relative(manifest_of(name)),
                    "variant": self._variant,
                },
            )
            for name, plan in zip(self.train_sets, plans, strict=True)
        ]
        yield Step(joins, on_driver=True)
        yield all_shuffled_step(self, self._variant, manifest_of)
        yield pieces_step(self, joins, manifest_of)

    def _link_task(self) -> Task:
        """Training cuts are never linked: a run would take them for cuts with indexes."""
        indexed = (*self.settings.train_sets, ALL_SHUFFLED)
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
