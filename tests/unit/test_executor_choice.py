"""Which executor the options and cmd.sh choose, and the mistakes that are caught before any work."""

import os
from pathlib import Path

import pytest

from khumbu.engine.executors.choice import check_executors, dask_cluster, dask_options_for, launcher_for
from khumbu.engine.executors.dask.checks import scheduler_address
from khumbu.engine.executors.dask.resources import grid_resources
from khumbu.errors import UserError
from khumbu.settings.common import RunOptions


def test_the_command_line_overrides_all_of_cmd_sh(monkeypatch):
    def choice(uses_model=False, **given):
        return dask_cluster(RunOptions(**given)), launcher_for(RunOptions(**given), uses_model)

    for name, value in {"train_cmd": "queue.pl", "cuda_cmd": "queue.pl --gpu 1"}.items():
        monkeypatch.setenv(name, value)
    assert [choice(), choice(True), choice(True, device="cpu")] == [
        ("", "queue.pl"),
        ("", "queue.pl --gpu 1"),
        ("", "queue.pl"),
    ]
    assert choice(dask="local") == ("local", "")
    for name, value in {"dask_cluster": "sge", "dask_options": "queue=a", "dask_cuda_options": "queue=g"}.items():
        monkeypatch.setenv(name, value)
    assert [choice(), choice(cmd=""), choice(dask="")] == [("sge", ""), ("", ""), ("", "queue.pl")]
    assert [dask_options_for(RunOptions(), uses_model) for uses_model in (False, True)] == ["queue=a", "queue=g"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dask": "local", "cmd": "run.pl"}, "give one of them"),
        ({"dask": "slrum"}, "Did you mean slurm"),
        ({"dask": "no/such.json"}, "not local, sge, slurm, a HOST:PORT or a scheduler file"),
        ({"dask": "sge", "dask_options": "qeue=a"}, "Did you mean queue"),
        ({"dask": "sge", "dask_options": "cores=two"}, "as cores=NUMBER"),
        ({"dask": "slurm", "dask_options": "memory=lots"}, "cannot use the slurm options: .*lots"),
        ({"cmd": "queue.pl --mme 4G"}, "queue.pl: --mme is not in .* Did you mean --mem"),
        ({"cmd": "slurm.pl --mem"}, "each word must be an option or its value"),
        ({"cmd": "true"}, "would hand the ' ' in /a b to a shell"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(UserError, match=message):
        check_executors(RunOptions(**given), Path("/a b"))


@pytest.mark.parametrize("given", [{"cmd": "slurm.pl"}, {"dask": "slurm"}])
def test_a_machine_without_the_scheduler(given, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(UserError, match="sbatch is not on the PATH"):
        check_executors(RunOptions(**given), Path("/work"))


def test_dask_options_become_a_jobs_request():
    text = "queue=gpu cores=4 processes=2 memory=8GiB job_extra_directives=--gres=gpu:2 job-script-prologue='ml cuda'"
    resources = grid_resources("slurm", text, gigabytes=1)
    assert {"gpu", "--cpus-per-task=4", "--mem=8G", "--gres=gpu:2"} <= set(resources.submit)
    assert (resources.slots, resources.threads, resources.prologue) == (2, 2, "ml cuda")
    assert "--mem=6G" in grid_resources("slurm", "", gigabytes=4.9).submit


def test_scheduler_files(tmp_path):
    file = tmp_path / "scheduler.json"
    file.write_text('{\r\n"address": "tcp://node1:8786"\r\n}', encoding="utf-8-sig")
    assert scheduler_address(str(file)) == "tcp://node1:8786"
    for text, message in (("", "not valid JSON"), ("[]", 'no "address"'), ('{"address": "x"}', "not of the form")):
        file.write_text(text)
        with pytest.raises(UserError, match=message):
            scheduler_address(str(file))
