"""The frames that something is fitted to."""

from collections.abc import Iterable

from khumbu.arrays import Array
from khumbu.engine.job import Job
from khumbu.features.extractor import Extractor
from khumbu.manifests import Cut
from khumbu.quantizer.frames import FrameReservoir
from khumbu.steps.extraction import extract
from khumbu.steps.index import Row
from khumbu.steps.sample import Sample


def sampled_frames(job: Job, extractor: Extractor, capacity: int) -> Array:
    """From the cuts of the task's sample."""
    reservoir = FrameReservoir(capacity, job.settings["seed"])

    def collect(cut: Cut, pieces: Iterable[Array]) -> Row:
        for frames in pieces:
            reservoir.add(frames)
        return Row(cut.id)

    for _ in extract(job.param("sample", Sample).cuts(job.work.root), extractor, collect, lambda seconds: None):
        pass  # a faulty cut is rejected by its own shard
    return reservoir.frames()
