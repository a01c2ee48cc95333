"""Stage 4: fbank features."""

from collections.abc import Iterator

from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import CutsStage, order_settings
from khumbu.digests import file_state
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.features.index import StoredFeatures
from khumbu.features.plan import SetPlan, all_shuffled_step, join_task, pieces_step
from khumbu.foreign.manifests import manifests_of_set
from khumbu.foreign.table import table_task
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
        self._findings = []
        tables = {name: self._table(name) for name in self.sets if self._is_foreign}
        yield Step(list(tables.values()), on_driver=True)
        plans = [self.plan(name) for name in self.sets]
        if self.settings.precomputed_features:
            on_gpu = self.run.options.device == "cuda" and not tables
            yield Step([task for plan in plans for task in plan.tasks], on_driver=bool(tables), uses_model=on_gpu)
        joins = [self._join(plan) for plan in plans]
        yield Step(joins, on_driver=True)
        yield all_shuffled_step(self, "", self.work.fbank_cuts)
        yield pieces_step(self, joins, self.work.fbank_cuts)
        if tables:
            yield self._their_musan()
        for table, join in zip(tables.values(), joins, strict=False):
            if (unused := self.stamps.of(table).facts["cuts"] - self.stamps.of(join).given.utterances) > 0:
                hint = "" if self.settings.perturb_speed else "; speed copies are taken with --perturb-speed"
                self._findings.append(f"{unused:,} cuts of {join.label} in --fbank-dir match none of ours{hint}")

    @property
    def _is_foreign(self) -> bool:
        return bool(self.settings.fbank_dir) and self.settings.precomputed_features

    def _table(self, name: str) -> Task:
        assert self.settings.fbank_dir
        manifests = manifests_of_set(self.settings.fbank_dir, self.work.prefix, name)
        return table_task(self, self.key(name), name, "features", manifests, [])

    def _their_musan(self) -> Step:
        assert self.settings.fbank_dir
        source = self.settings.fbank_dir / self.work.musan_cuts.name
        if self.settings.musan or self.settings.musan_dir or not source.is_file():
            return Step([])
        task = self.task(
            "musan/manifest",
            "musan_cuts",
            "khumbu.foreign.features:copy_manifest",
            inputs={"the files from elsewhere": file_state(source)},
            params={"source": str(source), "manifest": self.work.relative(self.work.musan_cuts)},
        )
        return Step([task], on_driver=True)

    def plan(self, name: str) -> SetPlan:
        cuts = ShardedSet(self, name, copies=True)
        if self._is_foreign:
            table = self._table(name)
            inputs = {"the features from elsewhere": self.stamps.of(table).digest}
            function = "khumbu.foreign.features:find_features"
            return SetPlan(self, cuts, function, {}, inputs=inputs, params={"table": table.params["table"]})
        return SetPlan(
            self,
            cuts,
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
