#!/usr/bin/env python3
"""Stage 9: put codebook indexes on every training cut, in data/vq_fbank_layer{L}_cb{N}/.

The other manifests are copied beside them, so the folder is a complete --manifest-dir for icefall.
"""

from collections.abc import Iterator
from pathlib import Path

from khumbu import Call, ColumnStage, Computation, Output, Step, option, run_stage, stage
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.teachers.choice import quantizer_files
from khumbu.teachers.folder import IndexesStage
from khumbu.teachers.sources import ImportedIndexes, QuantizerFile
from khumbu.teachers.stage import TeacherInUse


@stage(9, "codebooks")
class ExtractCodebooks(IndexesStage):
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
    copy_indexes: str = option(
        "compute",
        "how speed copies get their indexes: from the teacher, or by stretching those of their originals",
        v.Choice("compute", "stretch"),
    )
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

    def computation(self) -> Computation:
        """The teacher's indexes, or else a copy of another tool's."""
        if isinstance(source := self.source, ImportedIndexes):
            return source.computation()
        return self.through(source.teacher(), source.quantizer())

    def through(self, teacher: TeacherInUse, quantizer: QuantizerFile) -> Computation:
        """The teacher runs as far as the layer, and the quantizer gives each frame an index in each codebook."""
        layer, (identity, search, file) = self.settings.embedding_layer, quantizer
        settings = teacher.settings | {"quantizer": identity, "embedding_layer": layer, "search": search}
        stretches = self.copy_indexes == "stretch" and self.settings.perturb_speed
        return Computation(
            Call.to(
                "khumbu.teachers.targets:indexes", teacher=teacher.call(layer=layer), quantizer=file, search=search
            ),
            settings=settings | (self.pick("copy_indexes") if stretches else {}),
            inputs=teacher.inputs,
            frames=teacher.config.hop / teacher.config.sampling_rate,
            gigabytes=teacher.gigabytes,
            is_codes=True,
            stretches_copies=stretches,
        )

    def steps(self) -> Iterator[Step]:
        if not self.settings.train_sets:
            self.note("there is no training set")
            return
        if self.computed_sets:
            for each in self.each_teacher():
                yield from each.source.preliminaries()
                yield from each.computing(self.computed_sets)
            yield self.clearing()
        yield from self.copying()
        if self.computed_sets:
            yield from self.joining(self.computed_sets)
        self.note(f"icefall's --manifest-dir is {self.manifest().parent}")

    def trials(self, folder: Path) -> list[tuple[ColumnStage, Computation]]:
        teachers = [] if self.codebook_indexes else self.each_teacher()
        return [
            (each, each.through(each.chosen.in_use(), each.computed.quantizer_for_a_trial(folder))) for each in teachers
        ]


if __name__ == "__main__":
    run_stage(ExtractCodebooks)
