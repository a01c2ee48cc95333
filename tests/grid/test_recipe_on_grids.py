"""The recipe on the real schedulers, when tasks and drivers die."""

import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from support.driving import (
    environment,
    is_alive,
    listening_addresses,
    processes_in_session,
    rewritten,
    variables_of,
    wait_for,
)
from support.grids import NOTICE_SECONDS, long

FBANK = ("--stage", "4", "--stop-stage", "4")


@pytest.fixture
def recipe(five_shards):
    return five_shards


def held(recipe, grid, executor, *options):
    return recipe.held(*FBANK, *grid.options(executor, whole_environment=True), *options, at_shard=3)


def next_line_with(run, text):
    return next(line for line in run.stdout if text in line)


@pytest.mark.parametrize("executor", ["slurm.pl", *map(long, ("queue.pl", "kaldi", "dask-sge", "dask-slurm"))])
def test_a_deleted_tasks_unfinished_shards_are_retried(recipe, grid, executor):
    cluster = grid.cluster_of(executor)
    with held(recipe, grid, executor) as (run, worker):
        finished = recipe.snapshot("**/*.lca")
        cluster.delete(cluster.task_of(variables_of(worker)))
        deleted = time.monotonic()
        notice = next_line_with(run, "retry 1 of 2")
        print(f"noticed in {time.monotonic() - deleted:.1f} s: {notice}")
        assert time.monotonic() - deleted < NOTICE_SECONDS
        assert run.wait(120) == 0, run.stdout.read()
    shard, log = re.search(r"shard (\w{12}) .* Its log is (\S+)", notice).groups()
    with open(log) as file:
        assert shard in file.read()
    assert len(finished) == 2 and len(rewritten(finished, recipe.snapshot("**/*.lca"))) == 3
    assert recipe.outputs() == recipe.expected and not recipe.leftovers()
    wait_for(lambda: not grid.jobs())


@pytest.mark.long
def test_kaldis_launcher_leaves_a_killed_task_in_eqw_and_the_driver_goes_on(recipe, grid):
    with held(recipe, grid, "kaldi") as (run, worker):
        os.kill(worker, signal.SIGKILL)
        assert "was killed by signal 9" in next_line_with(run, "retry 1 of 2")
        assert run.wait(120) == 0
    assert recipe.outputs() == recipe.expected
    wait_for(lambda: not grid.jobs())


@pytest.mark.parametrize("executor", ["queue.pl", long("kaldi")])
def test_retries_are_bounded(recipe, grid, executor):
    cmd = grid.options(executor)[1] + " -i /no/such/input"
    result = recipe.attempt(*FBANK, "--cmd", cmd, "--retries", "1")
    assert result.returncode == 1 and result.stdout.count("retry 1 of 1") == 1
    assert re.search(r"stuck in Eqw .* That was try 2; .* log is \S+retry1.1.log\n  \| # Lost: ", result.stderr)
    assert "0 done, 0 running, 1 failed, 4 waiting" in recipe.run("--status", *FBANK)
    wait_for(lambda: not grid.jobs())


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (("--cmd", "slurm.pl --mem 100000G"), "Memory specification can not be satisfied"),
        long(("--dask", "sge", "--dask-options", "resource_spec=nothing=1"), 'unknown resource "nothing"'),
        long(("--dask", "slurm", "--dask-options", "cores=99 memory=1GB"), "PartitionConfig"),
    ],
)
def test_an_impossible_request_is_not_retried(recipe, grid, options, reason):
    result = recipe.attempt(*FBANK, *options)
    assert result.returncode == 1 and reason in result.stderr and "retry" not in result.stdout
    assert not grid.jobs()


@pytest.mark.parametrize("executor", ["dask-sge", *map(long, ("queue.pl", "slurm.pl", "kaldi", "dask-slurm"))])
def test_sigterm_cancels_the_drivers_own_jobs_and_no_others(recipe, grid, executor):
    cluster = grid.cluster_of(executor)
    theirs = cluster.submit_held_job()
    with held(recipe, grid, executor) as (run, worker):
        assert len(cluster.jobs()) == 2
        run.terminate()
        assert "khumbu: stopped" in run.communicate(timeout=120)[0]
        wait_for(lambda: cluster.jobs() == [theirs] and not is_alive(worker) and not processes_in_session(run.pid))
    assert not recipe.leftovers()


@pytest.mark.parametrize("executor", ["slurm.pl", long("queue.pl"), long("kaldi")])
def test_a_restarted_driver_cancels_its_old_jobs_and_no_others(recipe, grid, executor):
    cluster = grid.cluster_of(executor)
    theirs = cluster.submit_held_job()
    with held(recipe, grid, executor) as (run, worker):
        for pid, _ in processes_in_session(run.pid):  # as when the machine goes down, none has time to act
            os.kill(pid, signal.SIGSTOP)
    (old,) = set(cluster.jobs()) - {theirs}
    assert is_alive(worker)
    output = recipe.run(*FBANK)
    assert re.search(rf"of a run that died, cancelled .* job {old}\n", output) and "(3 of 5 shards)" in output
    wait_for(lambda: cluster.jobs() == [theirs] and not is_alive(worker))
    assert recipe.outputs() == recipe.expected and not recipe.leftovers()


def test_an_old_job_that_cannot_be_cancelled_finishes_nothing(recipe, grid):
    with held(recipe, grid, "queue.pl", "--num-mel-bins", "40") as (run, worker):
        for pid in (worker, *(pid for pid, _ in processes_in_session(run.pid))):
            os.kill(pid, signal.SIGSTOP)
    output = recipe.run(*FBANK, "--num-mel-bins", "80", env=environment(SGE_QMASTER_PORT="1"))
    assert "left to end by themselves" in output and is_alive(worker)
    after = recipe.snapshot("state/stamps/**/*")
    recipe.release()
    os.kill(worker, signal.SIGCONT)
    wait_for(lambda: not is_alive(worker) and not grid.jobs())
    assert recipe.snapshot("state/stamps/**/*") == after
    recipe.clean()  # of what it had finished before, with its own settings
    assert recipe.outputs() == recipe.expected


@pytest.mark.parametrize("executor", ["queue.pl", long("slurm.pl"), long("dask-slurm")])
def test_files_that_show_late(recipe, grid, executor):
    """The driver's view remembers for 6 s that a name was missing. The jobs see the disk itself."""
    if not shutil.which("bindfs"):
        pytest.skip("bindfs is not installed; .ci/run installs it")
    late_view = 'bindfs -o negative_timeout=6 "$0" "$0" || exit 99; "$@"; code=$?; umount --lazy "$0"; exit $code'
    command = ["unshare", "--mount", "bash", "-c", late_view, recipe.work]
    command += recipe.command(*FBANK, *grid.options(executor))
    result = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=600)
    if result.returncode == 99 or result.stderr.startswith("unshare:"):
        pytest.skip(f"cannot mount a FUSE file system: {result.stderr}")
    assert result.returncode == 0 and "retry" not in result.stdout, result.stdout + result.stderr
    assert recipe.outputs() == recipe.expected


@pytest.mark.parametrize(("name", "reason"), [("slurm", "PENDING ("), long("sge", "temporarily not available")])
def test_dask_workers_that_never_start_time_out_with_the_cause(recipe, grid, name, reason):
    with grid.clusters[name].closed():
        message = recipe.fail(*FBANK, "--dask", name, "--worker-timeout", "2")
        assert "no Dask worker came in" in message and not grid.jobs()
    assert reason in message


@pytest.mark.long
def test_dask_workers_that_die_at_their_start_are_replaced_only_so_often(recipe, grid):
    options = ("--dask-options", "job_script_prologue='module load nothing'", "--retries", "1")
    message = recipe.fail(*FBANK, "--dask", "slurm", *options)
    assert re.search(r"keep ending with no work done.* 127. Its log is \S+dask2.1.log", message)
    assert "module: command not found" in message


@pytest.mark.long
def test_dask_on_a_grid_takes_the_sites_file_and_admits_no_stranger(recipe, grid, tmp_path, monkeypatch):
    from distributed import Client, Security

    site = "jobqueue:\n  slurm:\n    cores: 2\n    memory: 1GiB\n    walltime: '0:07:00'\n    interface: lo\n"
    (tmp_path / "jobqueue.yaml").write_text(site + "    job-script-prologue: [export FROM_SITE=yes]\n")
    monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "jobqueue.yaml"))
    with held(recipe, grid, "dask-slurm") as (run, worker):
        asked = grid.clusters["slurm"].call("squeue", "--noheader", "--format=%C %m %l")
        assert asked == "2 1G 7:00\n" and variables_of(worker)["FROM_SITE"] == "yes"
        (address,) = listening_addresses(pid for pid, _ in processes_in_session(run.pid))
        for scheme, security in (("tcp", None), ("tls", Security.temporary())):
            with pytest.raises(OSError):
                Client(f"{scheme}://{address}", security=security, timeout=2)
        recipe.release()
        assert run.wait(120) == 0
