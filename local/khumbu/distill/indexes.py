"""Codebook indexes for a shard: the teacher, then the quantizer's search."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from khumbu.arrays import Array
from khumbu.distill.codebooks_stage import CodebooksStage
from khumbu.distill.teacher import Teacher, teacher_for
from khumbu.engine.job import Job
from khumbu.engine.stage import Run
from khumbu.engine.stamps import NotReady
from khumbu.errors import UserError
from khumbu.features.extraction import Converted, Extractor, extract_to_archive
from khumbu.models.device import Device
from khumbu.quantizer.checkpoint import load_checkpoint
from khumbu.quantizer.model import Quantizer
from khumbu.settings import values
from khumbu.settings.layers import configure
from khumbu.storage.archives import Hdf5Archive


@lru_cache(maxsize=1)
def _search(path: Path, kind: str, device: Device) -> Callable[[Array], Array]:
    """A checkpoint does not tell which search its centres were trained with, so for one from elsewhere both run."""
    centres, classifier = load_checkpoint(path)
    by_beam, by_refinement = Quantizer(centres, None, device), Quantizer(centres, classifier, device)

    def better(frames: Array) -> Array:
        codes = by_beam.encode(frames), by_refinement.encode(frames)
        first, second = (np.square(frames - by_beam.decode(each)).sum(1, keepdims=True) for each in codes)
        return np.where(first <= second, *codes)

    return {"beam": by_beam.encode, "refinement": by_refinement.encode, "both": better}[kind]


def index_shard(job: Job) -> None:
    teacher = teacher_for(job)
    search = _search(job.path("quantizer"), job.settings["search"], teacher.device)
    extract_to_archive(job, Converted(teacher, search), Hdf5Archive)


def teacher_indexes(work_dir: str | Path, device: str = "cpu") -> Extractor:
    """A function from samples, at its `sampling_rate`, to the indexes that stage 9 gives in that work directory."""
    configuration = configure({"work_dir": values.path(str(work_dir))})
    stage, settings = CodebooksStage(Run(configuration, ""), ()), configuration.settings
    try:
        folder, (_, search, file) = stage.teacher().params["teacher"], stage.quantizer()
    except NotReady:
        raise UserError(f"{work_dir} has no teacher and quantizer yet. Run stages 7 and 8 there first.") from None
    where = Device.cpu() if device == "cpu" else Device(device)
    teacher = Teacher(Path(folder), settings.embedding_layer, settings.teacher_precision, where)
    return Converted(teacher, _search(configuration.work_dir / file, search, where))
