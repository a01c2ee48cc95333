"""GPUs, queues and schedulers that this machine lacks, by what they answer."""

import os
import shutil
import subprocess

import pytest
import torch

from khumbu import hardware
from khumbu.engine.executors import gpus, machine
from khumbu.engine.launchers import slurm, watch
from khumbu.engine.launchers.scheduler import Phase, TaskState
from khumbu.errors import UserError
from khumbu.models.placement import fastest_precision, precisions_to_try
from khumbu.recipe.configuring import read_command_line
from khumbu.recipe.running import make_stage, start_run
from khumbu.settings.common import RunOptions
from support.driving import ROOT


@pytest.fixture
def four_cards(monkeypatch):
    """Of which those that a test adds to the set fail."""
    broken = set()
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda card: (8, 0))
    monkeypatch.setattr(gpus, "_problem_with", lambda card: "no kernel image is available" * (card in broken))
    monkeypatch.setattr(gpus, "_driver", lambda: ((12, 4), (7, 0)))
    return broken


def test_workers_take_in_turn_the_cards_that_work(four_cards):
    four_cards.add(1)
    assert [gpus._tried(worker).cards for worker in range(5)] == [(0,), (2,), (2,), (3,), (0,)]
    assert gpus._tried() == gpus.Gpus((0, 2, 3), have_bfloat16=True)
    four_cards.update(range(4))
    assert not gpus._tried().cards and gpus._tried().fault.endswith(
        "no kernel image is available. The driver has CUDA 12.4, and the card compute capability 7.0: "
        "install torch's cu126 build."
    )


@pytest.mark.parametrize(
    ("name", "grant", "cards"),
    [
        ("SGE_HGR_gpu", "2", (2,)),
        ("SGE_HGR_gpu", "gpu1 gpu3", (1, 3)),
        ("SGE_HGR_gpu_card", "3", (3,)),
        ("SGE_HGR_gpu", "4 5 6 7", (0, 1, 2, 3)),  # the site hides the others
    ],
)
def test_a_job_takes_the_cards_that_grid_engine_granted(four_cards, name, grant, cards):
    os.environ[name] = grant
    assert gpus._tried().cards == cards and gpus._tried(worker=0).cards == cards[:1]
    assert os.environ["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"


@pytest.mark.parametrize(
    ("cuda", "capability", "advice"),
    [
        ((13, 0), (7, 0), "cu126"),
        ((12, 2), (9, 0), "cu126"),
        ((12, 8), (12, 0), "cu128"),
        ((13, 1), (8, 6), "cu130"),
        ((11, 4), (8, 0), "2.7.1's cu118"),
        ((11, 4), (3, 7), "no torch"),
    ],
)
def test_the_build_that_would_work(cuda, capability, advice):
    assert advice in gpus.build_for(cuda, capability)


AVX2 = {"avx2", "fma", "f16c"}
AMX = AVX2 | {"avx512bf16", "avx512vnni", "amx-bf16"}


@pytest.mark.parametrize(
    ("features", "site", "options", "precision"),
    [
        (AVX2, {}, {}, "int8 int16"),
        (AVX2 | {"avx512bf16", "avx512vnni"}, {}, {}, "int8 int16"),
        (AMX, {}, {}, "int8 bfloat16 int16"),
        ({"neon"}, {}, {}, "float32"),
        (AMX, {"train_cmd": "run.pl"}, {}, "int8 bfloat16 int16"),
        (AMX, {"train_cmd": "queue.pl --gpu 0 -q nogpu.q"}, {}, "int8 int16"),
        (AVX2, {"train_cmd": "queue.pl", "cuda_cmd": "queue.pl -q g.q"}, {}, "bfloat16 float32"),
        (AVX2, {"train_cmd": "queue.pl", "cuda_cmd": "queue.pl -q g.q"}, {"device": "cpu"}, "int8 int16"),
        (AVX2, {}, {"cmd": "slurm.pl --gpu 1"}, "bfloat16 float32"),
        (AVX2, {}, {"cmd": "slurm.pl", "device": "cuda"}, "bfloat16 float32"),
        (AVX2, {"dask_cluster": "slurm", "dask_cuda_options": "queue=a100"}, {}, "bfloat16 float32"),
    ],
)
def test_precision_is_chosen_for_where_the_work_runs(monkeypatch, features, site, options, precision):
    monkeypatch.setattr(hardware, "cpu_features", lambda: features)
    monkeypatch.setattr(gpus, "_has_driver", lambda: False)
    for name, value in site.items():
        monkeypatch.setenv(name, value)
    assert " ".join(precisions_to_try(RunOptions(**options))) == precision
    assert fastest_precision(RunOptions(**options)) == precision.removeprefix("int8 ").split()[0]


def test_a_remembered_precision_that_gpus_lack_stands_and_is_remarked_on(tmp_path, tiny_teacher):
    (tmp_path / "settings.yaml").write_text(f"teacher_precision: int16\nteacher: {tiny_teacher}\n")
    words = ["--work-dir", str(tmp_path), "--embedding-layer", "2", "--device", "cuda", "--cmd", "slurm.pl"]
    run = start_run(read_command_line(words))
    (notice,) = make_stage(run, "teacher").prepare()
    assert "bfloat16 is faster" in notice and run.settings.teacher_precision == "int16"


def test_a_workers_threads_do_not_spin():
    assert machine.worker_environment(2)["OMP_WAIT_POLICY"] == "PASSIVE"


@pytest.mark.parametrize(
    ("row", "phase", "fate"),
    [
        (("FAILED", "768", "NonZeroExitCode"), Phase.FAILED, "code 3"),
        (("FAILED", "3:0", "NonZeroExitCode"), Phase.FAILED, "code 3"),
        (("FAILED", "9", "None"), Phase.KILLED, "SIGKILL"),
        (("FAILED", "0:9", "RaisedSignal"), Phase.KILLED, "SIGKILL"),
        (("COMPLETING", "0:15", "TimeLimit"), Phase.KILLED, "time limit"),
        (("PENDING", "0:0", "InvalidAccount"), Phase.LIVE, ""),
    ],
)
def test_what_each_version_of_slurm_says(row, phase, fate):
    state = slurm._state(*row)
    assert state.phase is phase and fate in state.fate


def test_a_job_is_given_up_only_if_it_stays_impossible(monkeypatch):
    now, phases = [0.0], iter(["IMPOSSIBLE", "LIVE", "IMPOSSIBLE", "IMPOSSIBLE"])
    monkeypatch.setattr(watch.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(slurm.Slurm, "survey", lambda *_: {("7", 1): TaskState(Phase[next(phases)], "PartitionConfig")})
    watching = watch.Watch(slurm.Slurm(), print)
    watching.arrays.append(watch.Array("7", range(1, 2)))
    for now[0] in (10, 20, 30):
        assert watching.losses([1]) == {}
    now[0] = 40
    with pytest.raises(UserError, match="can never start job 7: PartitionConfig"):
        watching.losses([1])


@pytest.mark.parametrize(
    ("system", "machine", "version", "named"),
    [
        ("Darwin", "x86_64", "15.1", "Intel Macs"),
        ("Darwin", "arm64", "13.6", "macOS before 14"),
        ("Linux", "x86_64", "glibc 2.17", "glibc 2.17"),
    ],
)
def test_a_system_without_wheels_is_named_before_pip_starts(tmp_path, system, machine, version, named):
    for name in ("path.sh", "local/setup_env.sh", "requirements.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tools := tmp_path / "bin").mkdir()
    answers = {
        "uname": f'[ "$1" = -s ] && echo {system} || echo {machine}',
        "sw_vers": f"echo {version}",
        "getconf": f"echo {version}",
    }
    for name, command in answers.items():
        (tools / name).write_text(f"#!/bin/sh\n{command}\n")
        (tools / name).chmod(0o755)
    result = subprocess.run(
        [tmp_path / "local/setup_env.sh"], env={"PATH": f"{tools}:/usr/bin:/bin"}, capture_output=True, text=True
    )
    assert result.returncode == 1 and f"no wheels for {named}" in result.stderr and not (tmp_path / ".venv").exists()
