"""Kills, full disks and second runs."""

import os
import re
import resource
import shutil
import signal

import pytest

from support.driving import Recipe, assert_same_arrays, environment, processes_in_session, rewritten, wait_for

EXECUTORS = pytest.mark.parametrize("cmd", ["", "run.pl"], ids=["pool", "run.pl"])
FBANK = ("--stage", "4", "--stop-stage", "4")


@pytest.fixture
def recipe(five_shards):
    return five_shards


def held_in_third_shard(recipe, *options):
    return recipe.held(*FBANK, *options, at_shard=3)


@EXECUTORS
def test_after_sigkill_only_the_rest_is_computed(recipe, cmd, tmp_path):
    clean = Recipe(shutil.copytree(recipe.work, tmp_path / "clean"))
    clean.run("--stop-stage", "4")
    with held_in_third_shard(recipe, "--cmd", cmd) as (run, _):
        os.killpg(run.pid, signal.SIGKILL)
    done = recipe.snapshot("**/*.lca")
    assert len(done) == 2 and recipe.leftovers() and not list(recipe.work.glob("data/fbank/*.gz"))
    assert "(3 of 5 shards)" in recipe.run("--status", "--stop-stage", "4")

    recipe.run(*FBANK)
    assert len(rewritten(done, recipe.snapshot("**/*.lca"))) == 3 and not recipe.leftovers()
    assert_same_arrays(recipe.arrays("fbank"), clean.arrays("fbank"))


def test_the_old_result_stays_whole_until_the_new_one_is(recipe):
    recipe.run(*FBANK)
    old = recipe.arrays("fbank")
    with held_in_third_shard(recipe, "--num-mel-bins", "40") as (run, _):
        os.killpg(run.pid, signal.SIGKILL)
    assert_same_arrays(recipe.arrays("fbank"), old)
    assert "(3 of 5 shards)" in recipe.run(*FBANK)
    assert {array.shape[1] for array in recipe.arrays("fbank").values()} == {40}
    recipe.clean()
    assert len(recipe.snapshot("**/*.lca")) == 5


@EXECUTORS
def test_a_killed_worker_is_named_with_its_signal_and_log(recipe, cmd):
    with held_in_third_shard(recipe, "--cmd", cmd) as (run, worker):
        os.kill(worker, signal.SIGKILL)
        output = run.communicate(timeout=60)[0]
    found = re.search(r"fbank train-clean-5 shard (\w{12}) was killed by signal 9 \(SIGKILL\).* log is (\S+)", output)
    assert run.returncode == 1 and found, output
    with open(found[2]) as log:
        assert found[1] in log.read()
    assert re.search(rf"\n  \| .* shard {found[1]}\n", output), "the end of the log is shown"
    status = recipe.run("--status", *FBANK)
    assert "when the last run ended, of 5 shards: 2 done, 0 running, 1 failed, 2 waiting" in status
    assert f"failed: fbank train-clean-5 shard {found[1]}: its worker was killed" in status
    assert not recipe.leftovers()


@EXECUTORS
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL)],
    ids=["Ctrl-C", "kill", "kill -9"],
)
def test_stopping_run_sh_leaves_no_process(recipe, cmd, send, number):
    with held_in_third_shard(recipe, "--cmd", cmd) as (run, _):
        send(run.pid, number)
        output = run.communicate(timeout=60)[0]
        wait_for(lambda: not processes_in_session(run.pid), 20)
    assert run.returncode == -number and "Traceback" not in output and not recipe.leftovers()


@EXECUTORS
def test_workers_do_not_outlive_a_killed_driver(recipe, cmd):
    with held_in_third_shard(recipe, "--cmd", cmd) as (run, _):
        (driver,) = (pid for pid, command in processes_in_session(run.pid) if "compute_fbank.py" in command)
        os.kill(driver, signal.SIGKILL)
        run.wait(60)
        wait_for(lambda: not processes_in_session(run.pid), 20)
    assert "(3 of 5 shards)" in recipe.run(*FBANK)


def test_status_from_a_second_terminal_and_a_retry_on_the_pool(recipe):
    def status():
        return recipe.run("--status", *FBANK)

    with held_in_third_shard(recipe, "--retries", "1") as (run, worker):
        wait_for(lambda: "now, of 5 shards: 2 done, 1 running, 0 failed, 2 waiting" in status())
        assert re.search(r"running: fbank train-clean-5 shard \w{12}: log \S+/worker.1.log", status())
        os.kill(worker, signal.SIGKILL)
        output = run.communicate(timeout=120)[0]
    assert run.returncode == 0 and "retry 1 of 1" in output and "running" not in status()
    assert recipe.outputs() == recipe.expected and not recipe.leftovers()


def test_a_second_run_is_refused_naming_the_first(recipe):
    with held_in_third_shard(recipe) as (run, _):
        (driver,) = (pid for pid, command in processes_in_session(run.pid) if "compute_fbank.py" in command)
        settings = (recipe.work / "settings.yaml").read_text()
        assert f"stage 4 (fbank) is in use by process {driver} on " in recipe.fail(*FBANK, "--num-mel-bins", "23")
        assert "stage 3 (cuts) is in use" in recipe.fail("--stop-stage", "3", "--perturb-speed", "false")
        assert (recipe.work / "settings.yaml").read_text() == settings
        assert "(3 of 5 shards)" in recipe.run("--status", "--stop-stage", "4")
        recipe.run("--stage", "6", "--stop-stage", "6")


def file_size_limit(size):
    """Writes past it fail as they do on a full disk, and it needs no privileges."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": environment(PYTHONDONTWRITEBYTECODE="1"),  # Python would keep bytecode that the limit cut short
    }


@EXECUTORS
def test_a_full_disk_loses_nothing(recipe, cmd):
    recipe.run(*FBANK, "--num-mel-bins", "23")
    old = recipe.arrays("fbank")
    message = recipe.fail(*FBANK, "--num-mel-bins", "80", "--cmd", cmd, **file_size_limit(40_000))
    assert "disk is full" in message and "fbank train-clean-5 shard" in message and not recipe.leftovers()
    assert_same_arrays(recipe.arrays("fbank"), old)
    recipe.run(*FBANK)
    assert {array.shape[1] for array in recipe.arrays("fbank").values()} == {80}


def test_a_full_disk_under_hdf5_is_a_clear_error(recipe, tiny_encodec):
    codec = ("--stage", "5", "--stop-stage", "5", "--nj", "1", "--codec-model", tiny_encodec)
    assert "disk is full" in recipe.fail(*codec, **file_size_limit(10_000))
    assert not recipe.leftovers() and not list(recipe.work.rglob("*.h5"))


def test_a_launcher_that_fails_or_does_nothing_is_an_error(recipe):
    assert "exited with code 1" in recipe.fail(*FBANK, "--cmd", "false")
    assert "with its jobs not done" in recipe.fail(*FBANK, "--cmd", "true")
    assert not list(recipe.work.rglob("*.lca"))


def test_a_newer_stamp_is_not_guessed_at(recipe):
    (stamp,) = recipe.work.glob("state/stamps/cuts/*.json")
    stamp.write_text(stamp.read_text().replace('"format":3', '"format":99'))
    assert "written by a newer khumbu" in recipe.fail(*FBANK)
