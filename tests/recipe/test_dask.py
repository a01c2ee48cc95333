"""Dask on this machine: a cluster of khumbu's own, and one that is already running."""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import ExitStack
from importlib.util import find_spec

import pytest

from khumbu.engine.executors.machine import WORKER_VARIABLES
from support.driving import (
    copy_of_checkout,
    environment,
    is_alive,
    listening_addresses,
    parent_of,
    processes_in_session,
    rewritten,
    variables_of,
    wait_for,
)

FBANK = ("--stage", "4", "--stop-stage", "4")


@pytest.fixture
def recipe(five_shards):
    return five_shards


class RunningCluster(ExitStack):
    """As a user starts one: its workers know nothing of khumbu, nor of its thread limits."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.file = folder, folder / "scheduler.json"

    def start_scheduler(self):
        self.scheduler = self._start("scheduler", "--port", "0")
        wait_for(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]

    def start_worker(self, **variables):
        return self._start("worker", "--nthreads", "2", "--no-nanny", OMP_NUM_THREADS="7", **variables)

    def _start(self, *words, **variables):
        options = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *words, *options, "--scheduler-file", self.file],
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(self.folder)} | variables,
            stderr=subprocess.DEVNULL,
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path):
    with RunningCluster(tmp_path) as cluster:
        cluster.start_scheduler()
        yield cluster


def test_a_local_cluster_keeps_to_loopback_and_outlives_a_worker(recipe):
    with recipe.held(*FBANK, "--dask", "local", at_shard=3) as (run, worker):
        addresses = listening_addresses(pid for pid, _ in processes_in_session(run.pid))
        assert len(addresses) == 2 and all(address.startswith("127.0.0.1:") for address in addresses)
        for address in addresses:  # the scheduler's and the worker's, and neither is a web page
            with pytest.raises(OSError):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}", timeout=30)
        (key,) = recipe.work.rglob("key.pem")
        assert key.stat().st_mode & 0o077 == 0

        finished = recipe.snapshot("**/*.lca")
        os.kill(parent_of(worker), signal.SIGKILL)
        output = run.communicate(timeout=180)[0]
        assert run.returncode == 0 and output.count("retry 1 of 2") == 1, output
        wait_for(lambda: not processes_in_session(run.pid))
    assert len(finished) == 2 and len(rewritten(finished, recipe.snapshot("**/*.lca"))) == 3
    assert recipe.outputs() == recipe.expected and not recipe.leftovers()
    # One process did all that was left, so a model would have loaded once.
    assert (recipe.work / "exp/log/fbank/worker.2.log").read_text().count(" shard ") == 3


def test_a_running_cluster(recipe, cluster):
    message = recipe.fail(*FBANK, "--dask", cluster.address, "--worker-timeout", "1")
    assert f"no Dask worker came in 1.0 s (--worker-timeout). {cluster.address} has none free" in message

    dask_worker = cluster.start_worker(**recipe.hold_variables(at_shard=2))
    with recipe.held(*FBANK, "--dask", cluster.file, at_shard=2) as (run, worker):
        assert parent_of(worker) == dask_worker.pid and WORKER_VARIABLES.items() <= variables_of(worker).items()
        os.kill(worker, signal.SIGKILL)
        output = run.communicate(timeout=180)[0]
    assert run.returncode == 0 and re.search(r"shard \w+ was killed by signal 9 .* retry 1 of 2", output), output
    assert recipe.outputs() == recipe.expected and not recipe.leftovers()
    wait_for(lambda: subprocess.run(["pgrep", "-P", str(dask_worker.pid)], capture_output=True).returncode == 1)
    assert dask_worker.poll() is None and cluster.scheduler.poll() is None


@pytest.mark.long
def test_a_scheduler_that_dies_is_an_error_and_no_hang(recipe, cluster):
    cluster.start_worker(**recipe.hold_variables(at_shard=2))
    with recipe.held(*FBANK, "--dask", cluster.address, at_shard=2) as (run, worker):
        cluster.scheduler.kill()
        output = run.communicate(timeout=180)[0]
    assert run.returncode == 1 and f"the Dask scheduler at {cluster.address} is gone" in output, output
    assert "Traceback" not in output and not recipe.leftovers()
    wait_for(lambda: not is_alive(worker))


@pytest.mark.long
def test_the_dashboard_is_served_when_asked_for(recipe):
    options = (*FBANK, "--dask", "local", "--dask-dashboard", "0")
    if not find_spec("bokeh"):
        assert "needs bokeh" in recipe.fail(*options)
        return
    with recipe.held(*options, at_shard=1) as (run, _):
        address = next(line for line in run.stdout if "dashboard" in line).split()[-1]
        page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=60)
        assert address.startswith("http://127.0.0.1:") and b"Dask" in page.read()


@pytest.mark.parametrize("where", [("--cmd", "run.pl"), pytest.param(("--dask", "local"), marks=pytest.mark.long)])
def test_a_worker_of_another_version_is_refused(recipe, tmp_path, where):
    """The checkout changes under a run, and a retry starts from the new code."""
    clone = recipe.checkout = copy_of_checkout(tmp_path / "clone")
    with recipe.held(*FBANK, *where, "--retries", "2", at_shard=2) as (run, worker):
        with (clone / "local/khumbu/features/fbank.py").open("a") as source:
            source.write("# a later version\n")
        os.kill(worker, signal.SIGKILL)
        output = run.communicate(timeout=180)[0]
    assert run.returncode == 1 and "has another version of khumbu" in output, output
    assert len(recipe.snapshot("**/*.lca")) == 1


def test_the_pool_never_imports_dask(recipe):
    imports = recipe.attempt(*FBANK, env=environment(PYTHONPROFILEIMPORTTIME="1")).stderr
    imports += (recipe.work / "exp/log/fbank/worker.1.log").read_text()
    assert "khumbu.engine.executors.pool" in imports and "khumbu.table.extractor" in imports
    assert not re.search("dask|distributed|launchers.grid", imports)
