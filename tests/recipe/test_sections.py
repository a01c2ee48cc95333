"""Large sets' joins on the workers. Sections are made tiny here, and the driver's own join is the reference."""

import shutil

import numpy as np
import pytest

from support import corpora
from support.driving import Recipe, environment

TINY_SECTIONS = """
import sys

if not any(word.endswith("executors.worker") for word in sys.orig_argv):
    from khumbu.storage import shuffle
    from khumbu.table import sections

    sections.CUTS_A_SECTION, shuffle._LINES_A_BUCKET = 4, 3
"""


@pytest.fixture
def in_sections(tmp_path):
    (tmp_path / "hooks").mkdir()
    (tmp_path / "hooks/sitecustomize.py").write_text(TINY_SECTIONS)
    return environment(PYTHONPATH=str(tmp_path / "hooks"))


def sections_in(recipe):
    return [path for path in recipe.work.glob("state/**/sections/**/*") if path.is_file()]


@pytest.mark.parametrize(("shuffle", "where"), [("false", ("--nj", "2")), ("true", ("--cmd", "run.pl", "--nj", "2"))])
def test_manifests_rejects_and_accounts_equal_the_drivers(tmp_path, in_sections, shuffle, where):
    for number in range(7):
        samples = corpora.noise(16000, number) if number != 4 else np.zeros(16000)
        samples = np.concatenate([samples, corpora.noise(8000, 9 + number)])
        corpora.write_audio(tmp_path / f"corpus/{number}.wav", samples)
    rows = "".join(f"u{number},{number}.wav,0,0.9,WORD {number}\n" for number in range(7))
    (tmp_path / "corpus/table.csv").write_text(f"id,path,start,end,text\n{rows}")
    options = "--perturb-speed", "--shuffle", shuffle, "--shard-seconds", "1", "--stop-stage", "4"
    recipe = corpora.custom_recipe(tmp_path / "corpus", *options[:-2], *where)

    assert "3 of 21 utterances were rejected" in recipe.fail(*options[-2:], env=in_sections)
    assert "--cmd" not in where or any(recipe.work.glob("exp/log/fbank/merge_buckets.2.log"))
    made = recipe.snapshot("state/stamps/fbank/*/sections/**/*")
    assert len(made) == (10 if shuffle == "true" else 5)
    recipe.run(*options[-2:], "--max-reject-rate", "0.5", env=in_sections)
    outputs, stamp = recipe.outputs(), recipe.stamp(path := "state/stamps/fbank/custom_train/manifest.json")
    assert not sections_in(recipe) and not recipe.leftovers() and len(recipe.rejects()) == 3
    assert "up to date" in recipe.run("--stage", "4", "--stop-stage", "4")
    assert recipe.script("validate.py").returncode == 0 and len(recipe.arrays("fbank", "train")) == 18

    recipe.run("--stage", "4", "--stop-stage", "4", "--force")
    assert recipe.outputs() == outputs and recipe.stamp(path)["uses"] == stamp["uses"]
    for name in ("kept", "rejected", "dropped"):
        assert recipe.stamp(path)["counts"][name] == pytest.approx(stamp["counts"][name])


def test_a_moved_work_directory_gets_its_codes_and_indexes_joined_again(finished, in_sections, tmp_path):
    usage = [
        finished.stamp(path)["facts"].get("usage")
        for path in sorted(finished.work.glob("state/stamps/code*/**/manifest.json"))
    ]
    moved = Recipe(shutil.move(finished.work, tmp_path / "moved"))
    expected = Recipe(shutil.copytree(moved.work, finished.work, symlinks=True)).outputs()
    archives = moved.snapshot("data/**/*.h5")
    moved.run("--stop-stage", "9", env=in_sections)
    assert moved.outputs() == expected and moved.snapshot("data/**/*.h5") == archives and not sections_in(moved)
    assert any(moved.work.glob("state/stamps/codebooks/*/*/sections"))
    assert any(usage) and usage == [
        moved.stamp(path)["facts"].get("usage")
        for path in sorted(moved.work.glob("state/stamps/code*/**/manifest.json"))
    ]
