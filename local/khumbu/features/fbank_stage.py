"""Stage 4: fbank features."""

from collections.abc import Iterator

from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import CutsStage, order_settings
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.features.index import StoredFeatures
from khumbu.features.plan import SetPlan, all_shuffled_step, join_task, pieces_step
from khumbu.settings.stages import STAGES

SAMPLING_RATE = 16000
HOP = 160


class FbankStage(Stage):
    info = STAGES["fbank"]

    def needs(self) -> list[Stage]:
        return [CutsStage(self.run, self.sets)]

    def modules(self) -> tuple[str, ...]:
        modules = ("soundfile", "soxr", "numba", *(["h5py"] if self._in_hdf5 else []))
        return modules if self.settings.precomputed_features else ()

    @property
    def _in_hdf5(self) -> bool:
        return self.settings.storage_type == "lilcom_hdf5"

    def steps(self) -> Iterator[Step]:
        plans = [self.plan(name) for name in self.sets]
        if self.settings.precomputed_features:
            yield Step([task for plan in plans for task in plan.tasks], uses_model=self.run.options.device == "cuda")
        joins = [self._join(plan) for plan in plans]
        yield Step(joins, on_driver=True)
        yield all_shuffled_step(self, "", self.work.fbank_cuts)
        yield pieces_step(self, joins, self.work.fbank_cuts)

    def plan(self, name: str) -> SetPlan:
        return SetPlan(
            self,
            ShardedSet(self, name, copies=True),
            "khumbu.features.fbank:compute_fbank",
            self.pick("num_mel_bins", "storage_type"),
            archives=(self.work.fbank_archives(name), ".h5" if self._in_hdf5 else ".lca"),
        )

    def features(self, plan: SetPlan) -> StoredFeatures:
        files = plan.files if self.settings.precomputed_features else None
        return StoredFeatures("kaldi-fbank", SAMPLING_RATE, HOP, self.settings.storage_type, files)

    def _join(self, plan: SetPlan) -> Task:
        name = plan.cuts.name
        return join_task(
            self,
            plan.group,
            plan.cuts,
            "khumbu.features.index:join_features",
            self.pick("precomputed_features") | order_settings(self, name),
            {"the shards": plan.digest if self.settings.precomputed_features else ""},
            {"features": self.features(plan), "manifest": self.work.relative(self.work.fbank_cuts(name))},
        )
