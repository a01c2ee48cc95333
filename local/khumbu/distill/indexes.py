"""Codebook indexes for a shard: the teacher, then the quantizer's search."""

from functools import lru_cache
from pathlib import Path

from khumbu.distill.teacher import teacher_for
from khumbu.engine.job import Job
from khumbu.features.extraction import Converted, extract_to_archive
from khumbu.models.device import Device
from khumbu.quantizer.checkpoint import load_checkpoint
from khumbu.quantizer.model import Quantizer
from khumbu.storage.archives import Hdf5Archive


@lru_cache(maxsize=1)
def _quantizer(path: Path, use_beam: bool, device: Device) -> Quantizer:
    centres, classifier = load_checkpoint(path)
    return Quantizer(centres, None if use_beam else classifier, device)


def index_shard(job: Job) -> None:
    teacher = teacher_for(job)
    quantizer = _quantizer(job.path("quantizer"), job.settings["search"] == "beam", teacher.device)
    extract_to_archive(job, Converted(teacher, quantizer.encode), Hdf5Archive)
