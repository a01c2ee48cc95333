#!/usr/bin/env python3
"""Stage 9: put codebook indexes on every training cut, in data/vq_fbank_layer{L}_cb{N}/.

The other manifests are copied beside them, so the folder is a complete --manifest-dir for icefall.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from khumbu import Output, Stage, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.digests import digest, file_digest
from khumbu.engine.cleanup import all_results
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import Task
from khumbu.report import sections
from khumbu.steps.derived import ALL_SHUFFLED, pieces_step, unions_of, unions_step
from khumbu.steps.index import StoredField
from khumbu.steps.parts.reuse import PartResults
from khumbu.steps.shards import ShardedSet, Shards, has_joined, join_stamp, join_task, order_settings, tasks_of
from khumbu.steps.teacher.base import TeacherStage
from khumbu.steps.teacher.folder import copy_other_manifests, join_indexes, withdraw_other_indexes
from khumbu.steps.teacher.released import as_linked
from khumbu.steps.teacher.sources import ComputedIndexes, ImportedIndexes, Indexes
from khumbu.teachers.choice import INDEXES, numbered, quantizer_files


@stage(9, "codebooks")
class ExtractCodebooks(TeacherStage):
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
        origins = (each.source.indexes().origin for each in self.each_teacher())
        return {numbered(name, place): value for place, own in enumerate(origins) for name, value in own.items()}

    @property
    def source(self) -> ComputedIndexes | ImportedIndexes:
        return ImportedIndexes(self, self.variant) if self.codebook_indexes else ComputedIndexes(self)

    @property
    def _covered(self) -> tuple[str, ...]:
        """Pre-training on the indexes validates on them too."""
        return self.settings.train_sets + (self.settings.dev_sets if "teacher" in self.settings.label_sets else ())

    @property
    def _indexed(self) -> tuple[str, ...]:
        return tuple(name for name in self.sets if name in self._covered)

    def needs(self) -> list[Stage]:
        if not self.settings.train_sets:
            return []
        fitted_on = self.train_sets or (self.settings.train_sets if self._indexed else ())
        return [self.earlier("fbank"), *([] if self.given_elsewhere else [self.earlier("quantizer", fitted_on)])]

    def prepare(self) -> list[str]:
        notices = super().prepare()
        for each in self.each_teacher():
            each.source.prepare()
        self._part_results.check(self._indexed)
        return notices

    def steps(self) -> Iterator[Step]:
        if not self.settings.train_sets:
            self.note("there is no training set")
            return
        if self._indexed:
            for each in self.each_teacher():
                yield each._part_results.step(self._indexed)
                yield each.source.listing()
                indexes = each.source.indexes()
                sets = [each.shards(name, indexes) for name in self._indexed]
                yield Step(tasks_of(sets), uses_model=not self.codebook_indexes, gigabytes=indexes.gigabytes)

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
        yield Step([as_linked(self, self._copies())], on_driver=True)
        if self._indexed:
            yield Step(joins := list(map(self._join, self._indexed)), on_driver=True)
            yield unions_step(self, self.variant, self.manifest)
            yield pieces_step(self, joins, self.manifest)

        self.note(f"icefall's --manifest-dir is {self.manifest().parent}")

    def shards(self, set_name: str, indexes: Indexes) -> Shards:
        """Planned once, since the join asks again."""
        if (key := ("indexes", self.place or 0, self.key(set_name))) not in self.run.memory:
            self.run.memory[key] = self._shards(set_name, indexes)
        shards: Shards = self.run.memory[key]
        return shards

    def stored(self, set_name: str) -> list[StoredField]:
        """Each teacher's indexes, as a field of the cuts."""
        fields = []
        for place, each in enumerate(self.each_teacher()):
            shards = each.shards(set_name, indexes := each.source.indexes())
            fields.append(
                StoredField(numbered(INDEXES, place), shards.files, shards.digest, "", indexes.frame_shift, False)
            )
        return fields

    def _shards(self, set_name: str, indexes: Indexes) -> Shards:
        return Shards(
            self,
            ShardedSet(self, set_name, copies=True),
            indexes.function,
            indexes.origin | indexes.settings,
            variant=self._own_variant,
            inputs=indexes.inputs,
            params=indexes.params,
            archives=self.archives(set_name, variant=self._own_variant),
            reused=self._part_results.for_shards(set_name),
        )

    @property
    def _part_results(self) -> PartResults:
        return PartResults(self, numbered(INDEXES, self.place or 0))

    def has_results(self, set_name: str, any_variant: bool = False) -> bool:
        others = {name.partition("/")[0] for name in self.stamps.names(self.info.name, shards=False) if any_variant}
        return set_name in self._covered and any(has_joined(self, set_name, each) for each in (self.variant, *others))

    def result_settings(self) -> dict[str, object]:
        if self.codebook_indexes:
            return {"the quantizer": str(self.codebook_indexes)}
        if self.run.parts and not self.quantizer:
            return {"the quantizer": "one to be trained"}
        found: dict[str, object] = {}
        for place, each in enumerate(self.each_teacher()):
            own = {"the teacher": each.chosen.in_use().inputs["teacher_files"]} | each.pick("embedding_layer")
            own["the quantizer"] = file_digest(ComputedIndexes(each).quantizer()[2])
            found |= {numbered(key, place): value for key, value in own.items()}
        return found

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp] | None:
        return (
            (self.manifest(set_name), join_stamp(self, set_name, self.variant)) if set_name in self._covered else None
        )

    def _join(self, name: str) -> Task:
        fbank, fields = self.earlier("fbank"), self.stored(name)
        inputs = {numbered("shards", place): field.digest for place, field in enumerate(fields)}
        params = {"features": fbank.stored(fbank.shards(name)), "indexes": fields, "files": fields[0].files}
        return join_task(
            self,
            f"{self.variant}/{self.key(name)}",
            ShardedSet(self, name, copies=True),
            join_indexes,
            self.origin | order_settings(self, name),
            inputs | {"fbank_cuts": join_stamp(fbank, name).digest},
            params | {"manifest": self.manifest(name), "variant": self.variant},
        )

    @property
    def _indexed_unions(self) -> list[str]:
        return [name for name, sets in unions_of(self).items() if set(sets) <= set(self._covered)]

    def _copies(self) -> Task:
        """Training cuts are never copied: a run would take them for cuts with indexes.

        Nor does a copy replace the indexed cuts of a set that was once for training.
        """
        indexed, fbank = (*self._covered, ALL_SHUFFLED, *self._indexed_unions), self.earlier("fbank").manifest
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
            news="their manifests are now copies, which stay as they are when stage 4's change",
        )


if __name__ == "__main__":
    run_stage(ExtractCodebooks)
