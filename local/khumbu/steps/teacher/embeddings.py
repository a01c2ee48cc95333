"""The sample's shards as one HDF5 file, with a dataset for each utterance."""

from collections.abc import Callable
from contextlib import closing

import h5py

from khumbu.counts import Amount
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.steps.index import joined, own_index
from khumbu.storage.archives import Hdf5Archive


def collect_embeddings(job: Job) -> None:
    index_of = own_index(job)
    job.facts["frames"] = 0

    def copier_for(shard: int) -> Callable[[Cut], Cut]:
        index = index_of(shard)

        def copy(cut: Cut) -> Cut:
            row = index.row(cut)
            with h5py.File(row.archive, locking=False) as piece:
                job.facts["frames"] += archive.write(cut.id, [piece[row.key][()]]).shape[0]
            return cut

        return copy

    with (
        Accounts(job, job.task.group, job.param("taken", Amount)) as accounts,
        closing(Hdf5Archive(job.output(job.path("embeddings")))) as archive,
    ):
        for _ in joined(job, accounts, copier_for):
            pass
    job.uses.clear()  # they were copied, not pointed to
