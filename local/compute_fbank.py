#!/usr/bin/env python3
"""Stage 4: compute fbank features, and write cuts that point at them into data/fbank/."""

from collections.abc import Iterator
from pathlib import Path

from khumbu import Output, Stage, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.deferred import on_first_use
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import Task
from khumbu.features.frames import HOP, SAMPLING_RATE
from khumbu.settings import values as v
from khumbu.steps.derived import combining_task, pieces_step, unions_step
from khumbu.steps.imports.features import ImportedFeatures
from khumbu.steps.index import StoredFeatures, join_features
from khumbu.steps.parts.reuse import PartResults
from khumbu.steps.shards import (
    STORAGES,
    ShardedSet,
    Shards,
    extraction,
    has_joined,
    join_stamp,
    join_task,
    order_settings,
    tasks_of,
)
from khumbu.steps.teacher.released import released_links_step

with on_first_use():
    from khumbu.features.fbank import Fbank
    from khumbu.steps.extraction import extract_shard


@stage(4, "fbank")
class ComputeFbank(Stage):
    """log-mel filterbank features"""

    reads = ("cuts",)
    manifest = Output("data/fbank/{prefix}_cuts_{set}.jsonl.gz", "the cuts, pointing at their features")
    archives = Output("data/fbank/{prefix}_feats_{set}", "an archive of features for each shard")
    musan_cuts = Output("data/fbank/musan_cuts.jsonl.gz")
    shown_as = "fbank"

    num_mel_bins: int = option(80, "mel bins of the fbank features", v.integer(4, 256))
    storage_type: str = option("lilcom_chunky", "how they are stored", v.Choice("lilcom_chunky", "lilcom_hdf5"))
    precomputed_features: bool = option(True, "false writes cuts for on-the-fly extraction instead")
    split_sets: tuple[str, ...] = option(
        (), "training sets whose manifests are also written in pieces", v.ListOf(v.name)
    )
    fbank_dir: Path | None = option(None, "icefall's data/fbank, in place of this stage's own features")
    also_takes = ("shuffle",)
    alike, feeds_trainers = ("num_mel_bins", "precomputed_features"), True

    def packages(self) -> tuple[str, ...]:
        needed = ("soundfile", "soxr", "numba", *(["h5py"] if self.storage_type == "lilcom_hdf5" else []))
        return needed if self.precomputed_features else ()

    def prepare(self) -> list[str]:
        PartResults(self).check(self.sets if self.precomputed_features else ())
        return []

    def steps(self) -> Iterator[Step]:
        yield PartResults(self).step(self.sets if self.precomputed_features else ())
        if imported := self._imported:
            yield imported.listing()
        sets = [self.shards(name) for name in self.sets]
        if self.precomputed_features:
            on_gpu = self.run.options.device == "cuda" and not imported
            yield Step(tasks_of(sets), on_driver=bool(imported), uses_model=on_gpu)
        yield released_links_step(self, joins := list(map(self._join, sets)))
        yield Step(joins, on_driver=True)

        yield unions_step(self, "", self.manifest)
        yield pieces_step(self, joins, self.manifest)
        if self.run.recipe.corpus.windows:  # MUSAN's parts become one manifest
            parts = dict(map(self.cuts_manifest, self.sets))
            yield Step([combining_task(self, "musan/manifest", parts, self.musan_cuts(), {})], on_driver=True)
        if imported:
            yield imported.musan(self.musan_cuts())
            imported.note_unused(joins)

    def shards(self, set_name: str) -> Shards:
        cuts = ShardedSet(self, set_name, copies=True)
        if self._imported:
            return self._imported.shards(cuts)
        return Shards(
            self,
            cuts,
            extract_shard,
            self.pick("num_mel_bins", "storage_type"),
            # Decoding, not the arithmetic, bounds this stage, so all the cores beat one worker on a GPU.
            params=extraction(Fbank, self.storage_type, "if asked", num_mel_bins=self.num_mel_bins),
            archives=self.archives(set_name),
            suffix=STORAGES[self.storage_type].suffix,
            reused=PartResults(self).for_shards(set_name) if self.precomputed_features else ({}, {}),
        )

    def has_results(self, set_name: str, any_variant: bool = False) -> bool:
        return self.precomputed_features and has_joined(self, set_name)

    def result_settings(self) -> dict[str, object]:
        return self.pick("num_mel_bins", "storage_type") | {
            "features": "from --fbank-dir" if self._imported else "khumbu's"
        }

    def stored(self, shards: Shards) -> StoredFeatures:
        files = shards.files if self.precomputed_features else None
        return StoredFeatures("kaldi-fbank", SAMPLING_RATE, HOP, self.storage_type, files)

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp]:
        return self.manifest(set_name), join_stamp(self, set_name)

    def _join(self, shards: Shards) -> Task:
        name = shards.cuts.name
        settings = self.pick("precomputed_features") | order_settings(self, name)
        inputs = {"shards": shards.digest if self.precomputed_features else ""}
        params = {"features": self.stored(shards), "manifest": self.manifest(name)}
        return join_task(self, shards.group, shards.cuts, join_features, settings, inputs, params)

    @property
    def _imported(self) -> ImportedFeatures | None:
        return ImportedFeatures(self, self.fbank_dir) if self.fbank_dir and self.precomputed_features else None


if __name__ == "__main__":
    run_stage(ComputeFbank)
