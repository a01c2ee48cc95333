#!/usr/bin/env python3
"""Stage 9: put codebook indexes on every training cut, in data/vq_fbank_layer{L}_cb{N}/.

The other manifests are copied beside them, so the folder is a complete --manifest-dir for icefall.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from khumbu import ColumnStage, Computation, Output, Stage, Step, option, run_stage, stage, stages
from khumbu.digests import digest, file_digest
from khumbu.engine.cleanup import all_results
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import Task
from khumbu.report import sections
from khumbu.table.columns import Column, numbered
from khumbu.table.derived import ALL_SHUFFLED, unions_of
from khumbu.table.parts import PartResults
from khumbu.table.shards import Shards
from khumbu.table.table import Table
from khumbu.teachers.choice import INDEXES, quantizer_files
from khumbu.teachers.folder import copy_other_manifests, withdraw_other_indexes
from khumbu.teachers.sources import ComputedIndexes, ImportedIndexes
from khumbu.teachers.stage import TeacherStage


@stage(9, "codebooks")
class ExtractCodebooks(TeacherStage, ColumnStage):
    """codebook indexes for every training cut"""

    reads = ("fbank", "quantizer")
    manifest = Output("data/vq_fbank_{variant}/{prefix}_cuts_{set}.jsonl.gz", "the fbank cuts, with their indexes")
    archives = Output("data/vq_fbank_{variant}/{prefix}_codebook_indexes_{set}")
    sections = (sections.CODEBOOKS,)
    shown_as = "the teacher's indexes"

    quantizer: str | None = option(
        None, "a multi_quantization checkpoint for each teacher, in place of stages 7 and 8", quantizer_files
    )
    codebook_indexes: Path | None = option(None, "a manifest or a folder of cuts that already have indexes")
    also_takes = (
        "teacher",
        "teacher_precision",
        "embedding_layer",
        "num_codebooks",
        "shuffle",
        "split_sets",
        "label_sets",
    )
    alike, feeds_trainers = ("teacher", "quantizer", "codebook_indexes"), True
    is_for_icefall = True

    def computation(self) -> Computation:
        """A teacher's layer through its quantizer, or else another tool's files."""
        return self.source.computation()

    def trials(self, folder: Path) -> list[tuple[ColumnStage, Computation]]:
        return [
            (each, ComputedIndexes(each).trial(folder)) for each in self.each_teacher() if not self.codebook_indexes
        ]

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
        return ImportedIndexes(self, self.variant) if self.codebook_indexes else ComputedIndexes(self)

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
        return [self.earlier("fbank"), *([] if self.given_elsewhere else [self.earlier("quantizer", fitted_on)])]

    def prepare(self) -> list[str]:
        notices = super().prepare()
        for each in self.each_teacher():
            each.source.prepare()
        self.part_results.check(self.computed_sets)
        return notices

    def steps(self) -> Iterator[Step]:
        if not self.settings.train_sets:
            self.note("there is no training set")
            return
        if self.computed_sets:
            for each in self.each_teacher():
                yield each.source.listing()
                yield from each.computing(self.computed_sets)

            group = {"variant": self.variant}
            clearing = self.task(
                f"{self.variant}/cleared",
                "other indexes",
                withdraw_other_indexes,
                settings=self.origin,
                params=group,
            )
            yield Step([clearing], on_driver=True)
        others = (f"{self.variant}/{self.key(n)}/manifest" for n in self.settings.all_sets if n not in self._covered)
        yield Step([], withdrawn=tuple(name for name in others if self.stamps.find(self.info.name, name)))
        yield Step([self._copies()], on_driver=True)
        yield from self.joining(self.computed_sets) if self.computed_sets else ()

        self.note(f"icefall's --manifest-dir is {self.manifest().parent}")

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
        if self.codebook_indexes:
            return {"the quantizer": str(self.codebook_indexes)}
        if self.run.parts and not self.quantizer:
            return {"the quantizer": "one to be trained"}
        found: dict[str, object] = {}
        for place, each in enumerate(self.each_teacher()):
            own = {"the teacher": each.chosen.in_use().identity} | each.pick("embedding_layer")
            own["the quantizer"] = file_digest(ComputedIndexes(each).quantizer()[2])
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


if __name__ == "__main__":
    run_stage(ExtractCodebooks)
