"""queue.pl and slurm.pl alone, on the real schedulers."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from support.driving import ROOT, variables_of, wait_for
from support.grids import NOTICE_SECONDS, long
from support.schedulers import ARRAY_LIMIT

BOTH = pytest.mark.parametrize("cluster", ["sge", "slurm"], indirect=True)
SGE = pytest.mark.parametrize("cluster", ["sge"], indirect=True)
# Notes its process id, and waits to be let go.
WAITER = ("echo", "$$", ">pid.JOB.new;", "mv", "pid.JOB.new", "pid.JOB;", "until", "[", "-e", "go", "];")
WAITER += ("do", "sleep", "0.5;", "done")


@pytest.fixture
def cluster(request, grid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return grid.clusters[request.param]


def start(cluster, *words, **keywords):
    command = [sys.executable, ROOT / "local/bin" / cluster.launcher, *map(str, words)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **keywords)


def finish(process):
    errors = process.communicate(timeout=180)[1]
    return process.returncode, errors


def pid_of_task(folder, index):
    wait_for((folder / f"pid.{index}").exists)
    return int((folder / f"pid.{index}").read_text())


@BOTH
def test_an_array_job_with_kaldis_logs_and_codes(cluster, tmp_path):
    folder = tmp_path / "a b $(touch ran) 'é\" %j #$ -l"
    folder.mkdir()
    (folder / "path.sh").write_text("word=from-path.sh\n")
    options = ("--mem", "100M", "--num-threads", "2", "--gpu", "0")
    command = ("printf", 'say "JOB"', "|", "tr", "a-z", "A-Z;", "echo", "-n", "$word;", "exit", "$((JOB%2*100))")
    code, errors = finish(start(cluster, *options, "JOB=2:4", "exp/log/a.JOB.log", *command, cwd=folder))
    assert (code, errors) == (1, f"{cluster.launcher}: 1 / 3 failed, log is in exp/log/a.*.log\n")
    assert re.fullmatch(
        r"# Running on \S+\n# Started at .*\n(# SLURM_.*\n)*# printf 'say \"3\"' \| tr .*\nSAY \"3\"from-path.sh\n"
        r"# Accounting: time=\d+ threads=2\n# Finished at .* with status 100\n",
        (folder / "exp/log/a.3.log").read_text(),
    )
    assert sorted(path.name for path in (folder / "exp/q").rglob("*")) == ["a.log", "a.sh", "sync"]
    assert not list(tmp_path.rglob("ran"))
    wait_for(lambda: not cluster.jobs())  # 100 would have left it in Eqw


@BOTH
def test_a_single_job_under_a_sites_config_and_passed_options(cluster, tmp_path):
    submit, name, passed = {
        "sge": ("qsub -terse -S /bin/bash\r\noption label=* -v LABEL=$0", "queue", ("-N", "mine", "-sync", "y")),
        "slurm": ("sbatch --parsable\r\noption label=* --export=LABEL=$0", "slurm", ("-J", "mine")),
    }[cluster.name]
    (tmp_path / "conf").mkdir()
    (tmp_path / f"conf/{name}.conf").write_text(f"command {submit}\r\ndefault label=none\r\n", encoding="utf-8-sig")
    command = (
        "echo",
        "$LABEL",
        "$JOB_NAME$SLURM_JOB_NAME;",
        "true",
        "\n#$ -l nothing=1\n#SBATCH -p none",
        ";",
        "exit",
        "7",
    )
    code, errors = finish(start(cluster, "--label", "tall", *passed, "1st.log", *command))
    assert (code, errors) == (1, f"{cluster.launcher}: job failed with status 7, log is in 1st.log\n")
    assert "\ntall mine\n" in (tmp_path / "1st.log").read_text()


@pytest.mark.parametrize(
    ("cluster", "options", "reason"),
    [
        ("sge", "--mem 100000G", "no host can offer mem_free=100000G"),
        ("sge", "--mem 100M --num-threads 99", 'cannot run in PE "smp"'),
        ("sge", "--gpu 1", 'unknown resource "gpu"'),
        ("sge", "-q none.q", 'unknown queue "none.q"'),
        ("slurm", "--mem 100000G", "Memory specification can not be satisfied"),
        ("slurm", "--num-threads 99", "PartitionConfig"),
        ("slurm", "--time 9-0", "PartitionTimeLimit"),
        ("slurm", "-p none", "invalid partition"),
    ],
    indirect=["cluster"],
)
def test_an_impossible_request_fails_with_the_schedulers_reason(cluster, options, reason):
    code, errors = finish(start(cluster, *options.split(), "JOB=1:2", "a.JOB.log", "true"))
    if reason == "PartitionConfig" and subprocess.check_output(["sbatch", "-V"], text=True).split()[-1] >= "24":
        reason = "CPU count per node can not be satisfied"  # it no longer takes such a job
    assert code == 1 and reason in errors and not cluster.jobs()


@SGE
def test_a_request_for_memory_waits_for_a_busy_cluster(cluster):
    """Grid Engine's own check, qsub -w e, would refuse it."""
    with cluster.closed():
        process = start(cluster, "--mem", "100M", "--num-threads", "2", "a.log", "true")
        wait_for(lambda: cluster.jobs() or process.poll() is not None)
    assert finish(process) == (0, "")


@BOTH
def test_more_tasks_than_an_array_may_have(cluster, tmp_path):
    first, last = 1000, 1000 + ARRAY_LIMIT
    assert finish(start(cluster, f"JOB={first}:{last}", "a.JOB.log", "echo", "JOB", ">>ran")) == (0, "")
    assert sorted(map(int, (tmp_path / "ran").read_text().split())) == list(range(first, last + 1))


@pytest.mark.long
@BOTH
def test_the_limit_on_jobs_holds_across_arrays(cluster):
    alone = ("mkdir", "busy", "&&", "sleep", "1", "&&", "rmdir", "busy")
    limits = ("--max-jobs-run", "5", "--max-jobs-run", "1")
    assert finish(start(cluster, *limits, f"JOB=1:{ARRAY_LIMIT + 2}", "a.JOB.log", *alone)) == (0, "")


@BOTH
def test_lost_tasks_are_named_while_the_others_go_on(cluster, tmp_path):
    """Task 1 is deleted, 2 is killed, 3 is killed with its script, and 6 is deleted while it waits for room."""
    asked = tmp_path / "asked"
    (tmp_path / "bin").mkdir()
    program = "qstat" if cluster.name == "sge" else "squeue"
    (tmp_path / "bin" / program).write_text(f'#!/bin/sh\necho >>{asked}\nexec {shutil.which(program)} "$@"\n')
    (tmp_path / "bin" / program).chmod(0o755)
    counted = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    began = time.monotonic()
    process = start(cluster, "--max-jobs-run", "4", "JOB=1:6", "a.JOB.log", *WAITER, env=counted)
    pids = {index: pid_of_task(tmp_path, index) for index in (1, 2, 3, 4)}
    first = cluster.task_of(variables_of(pids[1]))
    cluster.delete(first[:-1] + "6")
    cluster.delete(first)
    os.kill(pids[2], signal.SIGKILL)
    os.killpg(os.getpgid(pids[3]), signal.SIGKILL)
    struck = time.monotonic()
    lines = [process.stderr.readline() for _ in range(4)]
    print(f"all were noticed in {time.monotonic() - struck:.1f} s:\n", *lines)
    assert time.monotonic() - struck < NOTICE_SECONDS and process.poll() is None
    assert sorted(re.search(r"task (\d) .*; log is in a\.\1\.log", line)[1] for line in lines) == list("1236")
    (tmp_path / "go").touch()
    assert process.wait(120) == 1 and "4 / 6 failed" in process.stderr.read()
    assert re.search(r"# Lost: the task .*\n# Finished at .* with status 137\n", (tmp_path / "a.6.log").read_text())
    assert 0 < len(asked.read_text()) <= 4 + (time.monotonic() - began) / 5


@SGE
def test_tasks_stuck_in_eqw_are_named_and_deleted(cluster):
    code, errors = finish(start(cluster, "-wd", "/no/such/folder", "JOB=1:2", "a.JOB.log", "true"))
    assert code == 1 and re.search(r"task 2 was stuck in Eqw \(.*/no/such/folder.*\); log is in a.2.log", errors)
    wait_for(lambda: not cluster.jobs())


@pytest.mark.parametrize(("cluster", "limit"), [long("sge", "0:0:3"), long("slurm", "1")], indirect=["cluster"])
def test_a_task_over_its_time_limit(cluster, limit, tmp_path):
    process = start(cluster, "--time", limit, "JOB=1", "a.JOB.log", *WAITER)
    pid = pid_of_task(tmp_path, 1)
    wait_for(lambda: not variables_of(pid), 180)
    killed = time.monotonic()
    code, errors = finish(process)
    print(f"noticed in {time.monotonic() - killed:.1f} s: {errors}")
    assert time.monotonic() - killed < NOTICE_SECONDS
    assert code == 1 and re.search(r"task 1 .* limit; log is in a.1.log", errors)


@BOTH
def test_an_interrupted_launcher_cancels_its_own_job_and_no_other(cluster, tmp_path):
    with cluster.closed():
        other = start(cluster, "JOB=1", "a.JOB.log", "true")
        (theirs,) = wait_for(cluster.jobs)
        ours = start(cluster, "JOB=2:3", "a.JOB.log", "true")
        wait_for(lambda: len(cluster.jobs()) == 2)
        ours.terminate()
        assert finish(ours)[0] == 2 and cluster.jobs() == [theirs]
        other.terminate()
        assert finish(other)[0] == 2 and not cluster.jobs()


@pytest.mark.long
@SGE
def test_a_scheduler_that_stops_answering_loses_no_task(cluster, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/qstat").write_text(f'#!/bin/sh\nSGE_QMASTER_PORT=1 exec {shutil.which("qstat")} "$@"\n')
    (tmp_path / "bin/qstat").chmod(0o755)
    cut_off = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "KHUMBU_FILE_DELAY": "0"}
    process = start(cluster, "JOB=1", "a.JOB.log", *WAITER, env=cut_off)
    assert "Grid Engine does not answer" in process.stderr.readline()
    (tmp_path / "go").touch()
    assert process.wait(120) == 0


@pytest.mark.parametrize("cluster", [long("slurm")], indirect=True)
def test_a_task_that_succeeded_is_not_lost_while_its_files_are_late(cluster, tmp_path):
    """The launcher sees another folder in place of exp/, until the job's files are copied into that."""
    for folder in ("exp/q", "view"):
        (tmp_path / folder).mkdir(parents=True)
    hidden = ["unshare", "--mount", "bash", "-c", 'mount --bind view exp && KHUMBU_FILE_DELAY=0 exec "$@"', "-"]
    command = [*hidden, sys.executable, ROOT / "local/bin/slurm.pl", "exp/a.log", "true"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: list(tmp_path.glob("exp/q/sync/done.*")) and not cluster.jobs())
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(8)  # longer than a poll
    shutil.copytree(tmp_path / "exp", tmp_path / "view", dirs_exist_ok=True)
    assert finish(process) == (0, "")
