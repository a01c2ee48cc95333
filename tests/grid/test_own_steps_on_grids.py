"""The manual's steps, from a folder outside the checkout, give the pool's bytes on every executor."""

import pytest

from support.driving import environment
from support.grids import long
from support.own_steps import OwnRecipe


@pytest.mark.parametrize(
    "executor", ["queue.pl", *map(long, ("run.pl", "dask-local", "slurm.pl", "dask-sge", "dask-slurm"))]
)
def test_the_same_as_on_the_pool(corpus, tmp_path, grid_if_any, executor):
    where, own = grid_if_any.options(executor), OwnRecipe(tmp_path, corpus, "peak", "energy", "denoise", "respell")
    own.write("energy_helper", (own.local / "energy.py").read_text().partition("from khumbu")[0])
    own.edit("energy", "import numpy as np", "from energy_helper import np")
    own.edit("respell", '"gray": "grey"', '"the": "ye"')
    own.run("--stop-stage", "3")
    expected, shards = own.outputs(), own.shards("peak_db")
    own.run("--stage", "denoise", "--stop-stage", "peak_db", "--force", "--nj", "2", *where, env=environment())
    assert own.outputs() == expected and not shards.items() & own.shards("peak_db").items()
    assert list(own.work.glob("exp/log/peak_db/dask*" if "dask" in executor else "exp/log/peak_db/extract_shard.2.log"))
    assert len(list(own.work.glob("data/denoise/*/*/*.flac"))) == 28
