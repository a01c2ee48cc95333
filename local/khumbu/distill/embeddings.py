"""The teacher's embeddings for a shard of the sample, in half precision as icefall stores them."""

import numpy as np

from khumbu.arrays import Array
from khumbu.distill.teacher import teacher_for
from khumbu.engine.job import Job
from khumbu.features.extraction import Converted, extract_to_archive
from khumbu.storage.archives import Hdf5Archive


def _half(frames: Array) -> Array:
    largest = np.finfo(np.float16).max
    return frames.clip(-largest, largest).astype(np.float16)


def embed_shard(job: Job) -> None:
    extract_to_archive(job, Converted(teacher_for(job), _half), Hdf5Archive)
