"""The teacher's embeddings for a shard of the sample, in half precision as icefall stores them."""

from collections.abc import Iterable, Iterator

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.distill.teacher import Teacher, teacher_for
from khumbu.engine.job import Job
from khumbu.features.extraction import Extractor, extract_to_archive
from khumbu.storage.archives import Hdf5Archive


class _HalfPrecision(Extractor):
    def __init__(self, teacher: Teacher) -> None:
        self._teacher, self.sampling_rate, self.min_samples = teacher, teacher.sampling_rate, teacher.min_samples

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        largest = np.finfo(np.float16).max
        return (frames.clip(-largest, largest).astype(np.float16) for frames in self._teacher.stream(blocks))


def embed_shard(job: Job) -> None:
    extract_to_archive(job, _HalfPrecision(teacher_for(job)), Hdf5Archive)
