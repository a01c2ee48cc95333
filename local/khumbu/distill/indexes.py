"""Codebook indexes for a shard: the teacher, then the quantizer's search."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from khumbu.arrays import Array, Floats
from khumbu.distill.teacher import Teacher, teacher_for
from khumbu.engine.job import Job
from khumbu.features.extraction import Extractor, extract_to_archive
from khumbu.quantizer.checkpoint import load_checkpoint
from khumbu.quantizer.model import Quantizer
from khumbu.storage.archives import Hdf5Archive


class CodebookIndexes(Extractor):
    """uint8 [frames, codebooks]."""

    def __init__(self, teacher: Teacher, quantizer: Quantizer) -> None:
        self._teacher, self._quantizer = teacher, quantizer
        self.sampling_rate, self.min_samples = teacher.sampling_rate, teacher.min_samples

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        return map(self._quantizer.encode, self._teacher.stream(blocks))


@lru_cache(maxsize=1)
def _quantizer(path: Path, use_beam: bool) -> Quantizer:
    centres, classifier = load_checkpoint(path)
    return Quantizer(centres, None if use_beam else classifier)


def index_shard(job: Job) -> None:
    quantizer = _quantizer(job.path("quantizer"), job.settings["search"] == "beam")
    extract_to_archive(job, CodebookIndexes(teacher_for(job), quantizer), Hdf5Archive)
