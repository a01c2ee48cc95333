"""Stages 3 to 9 on real speech, under every executor."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from support import corpora
from support.driving import ROOT, Recipe, assert_same_arrays, copy_of_checkout, rewritten
from support.grids import LOCAL, ON_GRID

pytestmark = pytest.mark.long
EXECUTORS = (*LOCAL, *ON_GRID)


@pytest.fixture(scope="module")
def ready(real_corpora, tmp_path_factory, tiny_teacher, tiny_encodec):
    """Two utterances from each of a few speakers, after stage 2."""
    corpus = tmp_path_factory.mktemp("real") / "corpus"
    for name, speakers in ((corpora.TRAIN, 4), (corpora.DEV, 2)):
        for transcript in sorted((real_corpora / "LibriSpeech" / name).glob("*/*/*.trans.txt"))[:speakers]:
            folder = corpus / transcript.parent.relative_to(real_corpora / "LibriSpeech")
            folder.mkdir(parents=True)
            lines = transcript.read_text().splitlines(keepends=True)[:2]
            (folder / transcript.name).write_text("".join(lines))
            for line in lines:
                shutil.copyfile(transcript.with_name(f"{line.split()[0]}.flac"), folder / f"{line.split()[0]}.flac")
    recipe = Recipe(corpus.parent / "work")
    recipe.run(
        *("--recipe", "mini_librispeech", "--corpus-dir", corpus, "--shard-seconds", "20", "--stop-stage", "2"),
        *("--perturb-speed", "--codec-model", tiny_encodec, "--vocab-size", "50", "--teacher", tiny_teacher),
        *("--embedding-layer", "2", "--num-codebooks", "2", "--quantizer-steps", "3"),
        *("--teacher-precision", "int16"),  # auto depends on where the work runs
    )
    return recipe


@pytest.fixture(scope="module")
def reference(ready):
    recipe = Recipe(shutil.copytree(ready.work, ready.work.with_name("reference")))
    recipe.run()
    return recipe


@pytest.fixture
def recipe(ready, tmp_path):
    recipe = Recipe(shutil.copytree(ready.work, tmp_path / "work"))
    recipe.run("--stop-stage", "2")  # for its new path
    return recipe


@pytest.mark.parametrize("executor", EXECUTORS)
def test_every_byte_equals_that_of_one_local_worker(recipe, reference, grid, executor):
    recipe.run("--stage", "3", "--nj", "2", *grid.options(executor))
    print(f"{len(recipe.outputs())} files")
    assert recipe.outputs() == reference.outputs() and not recipe.leftovers()
    for folder in ("fbank", "codec", "vq_fbank_layer2_cb2"):
        assert_same_arrays(recipe.arrays(folder), reference.arrays(folder))


def test_a_run_begun_under_one_is_finished_under_others(recipe, reference, grid):
    """Each in turn is killed in its second fbank shard; then each takes a later stage."""
    executors = [name for name in EXECUTORS if not grid.why_unavailable(name)]
    recipe.run("--stage", "3", "--stop-stage", "3")
    stamps = recipe.snapshot("state/stamps/**/*.json")
    for executor in executors:
        where = grid.options(executor, whole_environment=True)
        with recipe.held("--stage", "4", *where, at_shard=2) as (run, _):
            os.killpg(run.pid, signal.SIGKILL)
        before, stamps = stamps, recipe.snapshot("state/stamps/**/*.json")
        assert len(rewritten(before, stamps)) == 1 and len(stamps) == len(before) + 1
    for stage, executor in zip(range(4, 10), reversed(executors), strict=False):
        recipe.run("--stop-stage", stage, *grid.options(executor))
        before, stamps = stamps, recipe.snapshot("state/stamps/**/*.json")
        assert before.items() < stamps.items()
    assert recipe.outputs() == reference.outputs() and not recipe.leftovers()


def test_a_lab_edits_cmd_sh_and_nothing_else(recipe, reference, grid, tmp_path):
    recipe.checkout = copy_of_checkout(tmp_path / "clone")
    with (recipe.checkout / "cmd.sh").open("a") as site:
        site.write('export train_cmd="queue.pl --mem 1G" cuda_cmd="slurm.pl --mem 2G --time 9"\n')
    recipe.run("--stage", "3", "--stop-stage", "5")
    with (recipe.checkout / "cmd.sh").open("a") as site:
        site.write('export dask_cluster=slurm dask_options="memory=1GiB" dask_cuda_options="memory=2GiB"\n')
    recipe.run("--stage", "6", "--stop-stage", "7")
    requests = {"fbank": "qsub .*mem_free=1G", "codec": "sbatch .*cpu 2G", "tokens": "mem=1G", "teacher": "mem=2G"}
    for stage, request in requests.items():
        (submitted,) = recipe.work.glob(f"exp/log/{stage}/q/*.log")
        assert re.search(request, submitted.read_text())
    assert recipe.outputs().items() < reference.outputs().items()


def test_dask_gives_idle_workers_back_and_asks_for_others(recipe, reference, grid):
    """Stage 7 has two steps for workers, with the driver's own between them."""
    recipe.run("--stage", "3", "--stop-stage", "3")
    impatient = (
        "from khumbu.engine.executors.dask import executor as e; e.IDLE_SECONDS = 0; import sample_teacher as s; "
    )
    command = [sys.executable, "-c", impatient + "s.run_stage(s.SampleTeacher)", "--work-dir", recipe.work]
    subprocess.run([*command, "--nj", "1", *grid.options("dask-slurm")], cwd=ROOT / "local", check=True, timeout=600)
    assert sorted(path.name for path in recipe.work.glob("exp/log/teacher/q/*.sh")) == ["dask1.sh", "dask2.sh"]
    assert recipe.outputs().items() < reference.outputs().items()
