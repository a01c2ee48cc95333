"""What stage 9 plans beside computing indexes: which sets get them, and the manifests of icefall's folder."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from khumbu import stages
from khumbu.digests import digest, file_digest
from khumbu.engine.cleanup import Cleanup, all_results
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import Step, Task
from khumbu.table.columns import Column, numbered
from khumbu.table.derived import ALL_SHUFFLED, unions_of
from khumbu.table.parts import PartResults
from khumbu.table.shards import Shards
from khumbu.table.stage import ColumnStage
from khumbu.table.table import Table
from khumbu.teachers.choice import INDEXES
from khumbu.teachers.sources import ComputedIndexes, ImportedIndexes
from khumbu.teachers.stage import TeacherStage


class IndexesStage(TeacherStage, ColumnStage):
    is_for_icefall = True

    @property
    def column_name(self) -> str:
        return numbered(INDEXES, self.place or 0)

    def columns(self, set_name: str) -> list[Column]:
        return [each.shards(set_name).column(each.column_name) for each in self.each_teacher()]

    def features_from(self) -> str:
        return "fbank"

    def join_settings(self) -> dict[str, Any]:
        return self.origin

    @property
    def variant(self) -> str:
        """Of the manifests, which have all the teachers' indexes."""
        return f"layer{'+'.join(str(layer) for _, layer in self._teachers)}_cb{self.settings.num_codebooks}"

    @property
    def _own_variant(self) -> str:
        """Of one teacher's archives: the same as if it were alone, unless an earlier one has its layer."""
        layer, earlier = self.settings.embedding_layer, self._teachers[: self.place or 0]
        name = f"_{self.teacher_name}" if any(own == layer for _, own in earlier) else ""
        return f"layer{layer}_cb{self.settings.num_codebooks}{name}"

    @property
    def origin(self) -> dict[str, Any]:
        """The settings that give all the indexes their meaning."""
        origins = (each.source.origin() for each in self.each_teacher())
        return {numbered(name, place): value for place, own in enumerate(origins) for name, value in own.items()}

    @property
    def source(self) -> ComputedIndexes | ImportedIndexes:
        return ImportedIndexes(self, self.variant) if self.settings.codebook_indexes else self.computed

    @property
    def computed(self) -> ComputedIndexes:
        return ComputedIndexes(self, self.variant)

    @property
    def _covered(self) -> tuple[str, ...]:
        """Pre-training on the indexes validates on them too."""
        return self.settings.train_sets + (self.settings.dev_sets if "teacher" in self.settings.label_sets else ())

    @property
    def computed_sets(self) -> tuple[str, ...]:
        return tuple(name for name in self.sets if name in self._covered)

    def needs(self) -> list[Stage]:
        if not self.settings.train_sets:
            return []
        fitted_on = self.train_sets or (self.settings.train_sets if self.computed_sets else ())
        fitting = [] if self.given_elsewhere else [self.earlier("quantizer", fitted_on)]
        return [self.earlier("fbank"), *fitting, *self.adapting()]

    def idle_options(self) -> dict[str, str]:
        if self.settings.codebook_indexes:
            return {"copy_indexes": "--codebook-indexes gives the speed copies their indexes too"}
        return {} if self.settings.perturb_speed else {"copy_indexes": "it needs --perturb-speed"}

    def prepare(self) -> list[str]:
        notices = super().prepare()
        for each in self.each_teacher():
            each.source.prepare()
        self.part_results.check(self.computed_sets)
        return notices

    def clearing(self) -> Step:
        """Removes the manifests that have another teacher's or quantizer's indexes."""
        name, params = f"{self.variant}/cleared", {"variant": self.variant}
        task = self.task(name, "other indexes", withdraw_other_indexes, settings=self.origin, params=params)
        return Step([task], on_driver=True)

    def copying(self) -> Iterator[Step]:
        """Gives the folder stage 4's manifests of the sets that get no indexes."""
        others = (f"{self.variant}/{self.key(n)}/manifest" for n in self.settings.all_sets if n not in self._covered)
        yield Step([], withdrawn=tuple(name for name in others if self.stamps.find(self.info.name, name)))
        yield Step([self._copies()], on_driver=True)

    def plan_shards(self, cuts: Table) -> Shards:
        variant, reused = self._own_variant, self.part_results.of_shard(cuts)
        archives = self.archives(cuts.name, variant=variant)
        return Shards(self, cuts, self.computation(), variant=variant, archives=archives, of_shard=reused)

    @property
    def part_results(self) -> PartResults[Self]:
        return PartResults(self, self.column_name)

    def has_results(self, set_name: str, any_variant: bool = False) -> bool:
        others = {name.partition("/")[0] for name in self.stamps.names(self.info.name, shards=False) if any_variant}
        names = (self.join_name(set_name, each) for each in (self.variant, *others))
        return set_name in self._covered and any(self.stamps.find(self.info.name, name) for name in names)

    def result_settings(self) -> dict[str, object]:
        if self.settings.codebook_indexes:
            return {"the quantizer": str(self.settings.codebook_indexes)}
        if self.run.parts and not self.settings.quantizer:
            return {"the quantizer": "one to be trained"}
        found: dict[str, object] = self.pick("copy_indexes")
        for place, each in enumerate(self.each_teacher()):
            own = {"the teacher": each.chosen.in_use().identity} | each.pick("embedding_layer")
            own["the quantizer"] = file_digest(each.computed.quantizer().path)
            found |= {numbered(key, place): value for key, value in own.items()}
        return found

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp] | None:
        return super().cuts_manifest(set_name) if set_name in self._covered else None

    @property
    def _indexed_unions(self) -> list[str]:
        return [name for name, sets in unions_of(self).items() if set(sets) <= set(self._covered)]

    def _copies(self) -> Task:
        """Training cuts are never copied: a run would take them for cuts with indexes.

        Nor does a copy replace the indexed cuts of a set that was once for training.
        """
        indexed, fbank = (*self._covered, ALL_SHUFFLED, *self._indexed_unions), self.earlier(stages.FBANK).manifest
        name, folder, sources = f"{self.variant}/links", self.manifest().parent, {}
        taken = {fbank(each).name for each in indexed}
        for writer, task, stamp in all_results(self.stamps, ("fbank", self.info.name)):
            for path in (self.work.root / file for file in stamp.outputs if task != name):
                if path.parent == folder:
                    taken.add(path.name)
                elif writer == "fbank" and path.parent == fbank().parent and path.is_file():
                    sources[path.name] = stamp
        sources = {file: stamp for file, stamp in sorted(sources.items()) if file not in taken}
        uses = [file for stamp in sources.values() for file in stamp.uses]
        return self.task(
            name,
            "dev and test",
            copy_other_manifests,
            inputs={"fbank_cuts": digest({file: stamp.digest for file, stamp in sources.items()})},
            params={"names": list(sources), "uses": uses, "from": fbank().parent, "folder": folder},
            version=2,
        )


def _indexed_manifests(job: Job) -> Iterator[tuple[str, Stamp]]:
    for name in list(job.stamps.names(job.task.stage, job.param("variant", str), shards=False)):
        if name.endswith(("/manifest", "/pieces")) and (stamp := job.stamps.find(job.task.stage, name)):
            yield name, stamp


def withdraw_other_indexes(job: Job) -> None:
    """Remove manifests whose indexes came from another teacher or quantizer, so that none are ever mixed."""
    others = {
        name: stamp for name, stamp in _indexed_manifests(job) if not job.settings.items() <= stamp.settings.items()
    }
    Cleanup(job.work, job.stamps, job.task.stage).discard(list(others))
    for stamp in others.values():
        for file in stamp.outputs:
            (job.work.root / file).unlink(missing_ok=True)


def copy_other_manifests(job: Job) -> None:
    """They are copies, so that the folder stays as it is when stage 4 is run with other settings."""
    for name in job.param("names", list[str]):
        shutil.copyfile(job.path("from") / name, job.output(job.path("folder") / name))
    job.uses.update(job.param("uses", list[str]))
