"""tests/gpu/run.sh must not first fail on the day that there is a GPU."""

import subprocess

import pytest

from support.driving import ROOT, environment


@pytest.mark.long
def test_every_check_passes_on_the_cpu_at_a_small_scale():
    command = [ROOT / "tests/gpu/run.sh", "--device", "cpu", "--small"]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.count("\n| ") == 28, result.stdout + result.stderr
