"""What stage 4 plans beside computing features: their storage, features from elsewhere, and MUSAN's manifest."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from khumbu.corpora.cut_manifests import manifests_of_set
from khumbu.digests import file_state
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import Output
from khumbu.features.lookup import table_task
from khumbu.settings import values as v
from khumbu.settings.option import option
from khumbu.table.columns import Column, Framing
from khumbu.table.derived import combining_task
from khumbu.table.per_cut import PerCutStage
from khumbu.table.shards import STORAGES, Computation, Shards, tasks_of
from khumbu.table.table import Table

SAMPLING_RATE, HOP = 16000, 160


class FbankStage(PerCutStage):
    manifest = Output("data/fbank/{prefix}_cuts_{set}.jsonl.gz", "the cuts, pointing at their features")
    archives = Output("data/fbank/{prefix}_feats_{set}", "an archive of features for each shard")
    musan_cuts = Output("data/fbank/musan_cuts.jsonl.gz")

    storage_type: str = option("lilcom_chunky", "how the features are stored", v.Choice("lilcom_chunky", "lilcom_hdf5"))
    precomputed_features: bool = option(
        True, "store the features; with false, write only cuts, for extraction during training"
    )
    split_sets: tuple[str, ...] = option(
        (), "training sets whose manifests are also written in pieces", v.ListOf(v.name)
    )
    fbank_dir: Path | None = option(
        None, "take the features from this data/fbank folder of icefall, instead of computing them"
    )
    also_takes = ("shuffle",)
    alike, feeds_trainers, is_for_icefall = ("num_mel_bins", "precomputed_features"), True, True

    def packages(self) -> tuple[str, ...]:
        needed = ("soundfile", "soxr", "numba", *(["h5py"] if self.storage_type == "lilcom_hdf5" else []))
        return needed if self.precomputed_features else ()

    def prepare(self) -> list[str]:
        self.part_results.check(self.sets if self.precomputed_features else ())
        return []

    def computation(self) -> Computation:
        # Decoding, not the arithmetic, bounds this stage, so all the cores beat one worker on a GPU.
        settings, storage = self.pick(*self.declared, "storage_type"), STORAGES[self.storage_type]
        return Computation(self.call(), settings, frames=self._framing, storage=storage, takes_a_gpu="if asked")

    @property
    def computed_sets(self) -> tuple[str, ...]:
        return self.sets if self.precomputed_features and not self._imported else ()

    def steps(self) -> Iterator[Step]:
        if self._imported:
            yield Step(list(map(self._lookup, self.sets)), on_driver=True)
            yield Step(tasks_of(map(self.shards, self.sets)), on_driver=True)
        elif self.precomputed_features:
            yield from self.computing(self.sets)
        yield from self.joining(self.sets)
        if self.run.recipe.corpus.windows:  # MUSAN's parts become one manifest
            parts = {self.manifest(name): self.join_stamp(name) for name in self.sets}
            yield Step([combining_task(self, "musan/manifest", parts, self.musan_cuts(), {})], on_driver=True)
        if self._imported:
            yield self._their_musan(self._imported / self.musan_cuts().name)
            hint = "" if self.settings.perturb_speed else "; speed copies are taken with --perturb-speed"
            for name in self.sets:
                unused = self.stamps.of(self._lookup(name)).facts["cuts"] - self.join_stamp(name).given.utterances
                if unused > 0:
                    self.note(f"{unused:,} cuts of {name} in --fbank-dir match none of ours{hint}")

    def plan_shards(self, cuts: Table) -> Shards:
        if not self._imported:
            return super().plan_shards(cuts)
        inputs = {"imported_features": self.stamps.of(lookup := self._lookup(cuts.name)).digest}
        function, params = "khumbu.features.imported:find_features", {"table": lookup.params["table"]}
        return Shards(self, cuts, Computation(function, {}, inputs, params, self._framing))

    def columns(self, set_name: str) -> list[Column]:
        return super().columns(set_name) if self.precomputed_features else [Column(self.name, None, "", self._framing)]

    def join_settings(self) -> dict[str, Any]:
        return self.pick("precomputed_features")

    def has_results(self, set_name: str, any_variant: bool = False) -> bool:
        return self.precomputed_features and super().has_results(set_name)

    def result_settings(self) -> dict[str, object]:
        return self.computation().settings | {"features": "from --fbank-dir" if self._imported else "khumbu's"}

    @property
    def _framing(self) -> Framing:
        return Framing("kaldi-fbank", SAMPLING_RATE, HOP, self.storage_type)

    @property
    def _imported(self) -> Path | None:
        """Such features stay where they are, and our cuts point to them."""
        return self.fbank_dir if self.precomputed_features else None

    def _lookup(self, name: str) -> Task:
        manifests = manifests_of_set(self.settings.fbank_dir, self.work.prefix, name)
        return table_task(self, self.key(name), name, "features", manifests, [])

    def _their_musan(self, source: Path) -> Step:
        if self.settings.musan or self.settings.musan_dir or not source.is_file():
            return Step([])
        inputs, params = {"imported_files": file_state(source)}, {"source": str(source), "manifest": self.musan_cuts()}
        function = "khumbu.features.imported:copy_manifest"
        return Step([self.task("musan/manifest", "musan_cuts", function, inputs=inputs, params=params)], on_driver=True)
