"""Filling `data/vq_fbank_layer{L}_cb{N}/` with manifests."""

import shutil
from collections.abc import Iterator

from khumbu.engine.cleanup import Cleanup
from khumbu.engine.job import Job
from khumbu.engine.stamps import Stamp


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
