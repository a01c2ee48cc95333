"""The fault run. KHUMBU_TEST_SEED picks other moments, and `-s` shows each fault."""

import os
import sys
import warnings

import pytest

from support.fault_run import DISK, FaultRun, small_disk
from support.grids import LOCAL, ON_GRID

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fault run finds its victims in /proc")
SEED = os.environ.get("KHUMBU_TEST_SEED", "0")


def go(folder, grid, options, stages, executors, kills, fills, seed):
    with small_disk(folder / "disk") as may_fill:
        run = FaultRun(folder, folder / "disk", options, stages, grid, seed)
        faults = run.plan(executors, kills, fills if may_fill else 0)
        run.go_through(faults)
    print(run.summary())
    assert sum(fault.victim != DISK for fault in run.struck) == kills
    return may_fill


@pytest.fixture
def options(spoken_corpus):
    return ("--recipe", "mini_librispeech", "--corpus-dir", spoken_corpus, "--shard-seconds", "20", "--perturb-speed")


def test_short(tmp_path, grid_if_any, options):
    """On the stages that need no model, and the executors that this machine has."""
    executors = [name for name in (*LOCAL, "queue.pl", "slurm.pl") if not grid_if_any.why_unavailable(name)]
    if not go(tmp_path, grid_if_any, options, range(5), executors, kills=5, fills=1, seed=SEED):
        warnings.warn("the fault run filled no disk, as it may not mount one", stacklevel=1)


@pytest.mark.long
@pytest.mark.parametrize("quarter", range(4))
def test_a_hundred_kills(tmp_path, grid, options, tiny_teacher, tiny_encodec, quarter):
    options += ("--codec-model", tiny_encodec, "--vocab-size", "50", "--teacher", tiny_teacher)
    options += ("--embedding-layer", "2", "--num-codebooks", "2", "--quantizer-steps", "3")
    options += ("--teacher-precision", "int16")  # auto depends on where the work runs
    executors = [name for name in (*LOCAL, *ON_GRID) if not grid.why_unavailable(name)]
    assert go(tmp_path, grid, options, range(10), executors, kills=25, fills=4, seed=f"{SEED}/{quarter}")
