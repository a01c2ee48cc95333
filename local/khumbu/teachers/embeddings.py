"""The sample's shards as one HDF5 file, with a dataset for each utterance."""

from contextlib import closing

from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.storage.archives import Hdf5Archive, load_dataset
from khumbu.table.columns import Row
from khumbu.table.joining import visit_all


def collect_embeddings(job: Job) -> None:
    job.facts["frames"] = 0

    def copy(cut: Cut, row: Row) -> None:
        job.facts["frames"] += archive.write(cut.id, [load_dataset(row.archive, row.key)]).shape[0]

    with closing(Hdf5Archive(job.output(job.path("embeddings")))) as archive:
        visit_all(job, job.task.group, copy)
    job.uses.clear()  # they were copied, not pointed to
