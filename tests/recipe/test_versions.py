"""The demo at both ends of what pyproject.toml allows. Each test installs several GB, from pip's index."""

import shutil
import subprocess
import sys
import tomllib

import pytest

from support.driving import ROOT, environment

pytestmark = [pytest.mark.long, pytest.mark.hub]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = [each for name, own in PROJECT["optional-dependencies"].items() if name != "all" for each in own]
DECLARED = PROJECT["dependencies"] + EXTRAS
# What the demo, which is in English and on one machine, leaves unused.
BESIDE_THE_DEMO = """
import khumbu
from khumbu.text.languages import language_named
from khumbu.text.numbers import spell_numbers

assert spell_numbers("3,50 €", language_named("French")) == "trois euros cinquante"
for language, text in (("ja", "明日"), ("zh", "你好"), ("ru", "2-й")):
    assert khumbu.make_tokenizer()(text, language)
"""


def run_the_demo(folder, python, requirements, *options):
    uv, own = (sys.executable, "-m", "uv", "--quiet"), folder / "env/bin/python"
    subprocess.check_call([*uv, "venv", "--python", python, folder / "env"])
    subprocess.check_call([*uv, "pip", "install", "--python", own, *requirements])
    variables = environment(KHUMBU_PYTHON=str(own), HF_HUB_OFFLINE="0", PYTHONPATH=str(ROOT / "local"))

    def run(*command):
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run(own, "-c", BESIDE_THE_DEMO)
    recipe = ROOT / "run.sh", "--work-dir", folder / "work", *options
    output = run(*recipe)
    assert all(f"stage {number} (" in output for number in range(15)) and "left out" not in output.split("stage 6")[1]
    assert "stage 4 (fbank): utt" in run(*recipe, "--stage", "4", "--stop-stage", "4", "--force", "--dask", "local")
    run(own, ROOT / "local/validate.py", "--work-dir", folder / "work")
    shutil.rmtree(folder / "env")


def test_the_lowest_declared_versions(tmp_path):
    run_the_demo(tmp_path, sys.executable, [each.replace(">=", "==") for each in DECLARED])


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_the_newest_python_with_the_newest_versions(tmp_path, version):
    """flashlight-text has no wheels after 3.12, nor onnxruntime after 3.14."""
    if not (python := shutil.which(f"python{version}")):
        pytest.skip(f"python{version} is not on the PATH")
    if version == "3.12":
        run_the_demo(tmp_path, python, DECLARED)
    else:
        with_wheels = [each for each in DECLARED if not each.startswith("flashlight")]
        run_the_demo(tmp_path, python, with_wheels, "--decoding-method", "ctc_greedy")
