import re
import signal
import subprocess
import sys

import pytest

from support.driving import ROOT, processes_in_session, wait_for

RUN_PL = [sys.executable, str(ROOT / "local/bin/run.pl")]


@pytest.fixture
def run_pl(tmp_path):
    return lambda *words: subprocess.run([*RUN_PL, *words], cwd=tmp_path, capture_output=True, text=True, timeout=60)


def test_an_array_job_with_kaldis_log(run_pl, tmp_path):
    assert (
        run_pl(
            "--mem", "4G", "-V", "JOB=2:3", "-pe", "smp", "2", "log/a.JOB.log", "echo", "xJOBx", "|", "tr", "x", "y"
        ).returncode
        == 0
    )
    assert sorted(path.name for path in (tmp_path / "log").iterdir()) == ["a.2.log", "a.3.log"]
    assert re.fullmatch(
        r"# echo x3x \| tr x y\n# Started at .*\n#\ny3y\n# Accounting: time=\d+ threads=1\n"
        r"# Ended \(code 0\) at .*, elapsed time \d+ seconds\n",
        (tmp_path / "log/a.3.log").read_text(),
    )


def test_quoting(run_pl, tmp_path):
    run_pl("a.log", "printf", "%s/", "two  words", 'say "hi"', "", "1>&2")
    assert '\ntwo  words/say "hi"//' in (tmp_path / "a.log").read_text()


def test_failures_are_counted_and_can_be_picked(run_pl, tmp_path):
    job = ["JOB=1:4", "a.JOB.log", "echo", "JOB", ">>ran;", "test", "-e", "mended", "-o", "JOB", "-le", "2"]
    result = run_pl(*job)
    assert (result.returncode, result.stderr) == (1, "run.pl: 2 / 4 failed, log is in a.*.log\n")
    (tmp_path / "mended").touch()
    assert run_pl("--pick", "incomplete", *job).returncode == 1
    assert run_pl("--pick", "failed", *job).returncode == 0
    assert sorted((tmp_path / "ran").read_text().split()) == list("123344")


def test_a_killed_job_is_logged_with_its_signal(run_pl, tmp_path):
    result = run_pl("a.log", "kill", "-9", "$$")
    assert (result.returncode, result.stderr) == (1, "run.pl: job failed, log is in a.log\n")
    assert "; signal 9) at" in (tmp_path / "a.log").read_text()


def test_the_lowest_limit_on_jobs_holds(run_pl):
    alone = ["mkdir", "busy", "&&", "sleep", "0.2", "&&", "rmdir", "busy"]
    assert run_pl("--max-jobs-run", "3", "-tc", "1", "JOB=1:3", "a.JOB.log", *alone).returncode == 0
    assert run_pl("--max-jobs-run", "3", "JOB=1:3", "a.JOB.log", "mkdir", "once").returncode == 1


@pytest.mark.parametrize("words", [["JOB=0:2"], ["JOB=3:2"], ["JOB=a:b"], ["JOB=1:2"], ["--max-jobs-run", "0"]])
def test_bad_requests(run_pl, words, tmp_path):
    result = run_pl(*words, "a.log", "true")
    assert result.returncode == 1 and result.stderr.startswith("run.pl: ") and not list(tmp_path.iterdir())


def test_termination_ends_whole_pipelines(tmp_path):
    process = subprocess.Popen(
        [*RUN_PL, "a.log", "sleep", "60", "|", "sleep", "61"], cwd=tmp_path, start_new_session=True
    )
    wait_for(lambda: sum(command.startswith("sleep") for _, command in processes_in_session(process.pid)) == 2)
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 2
    wait_for(lambda: not processes_in_session(process.pid), 10)
