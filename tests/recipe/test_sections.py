"""Large sets in sections. They are made tiny here, and a run without any is the reference."""

import random
import shutil

import pytest

from khumbu.storage import jsonl
from support import corpora
from support.driving import Recipe, rewritten
from support.sections import OPTIONS, Table, members_of, results, sections_in, sections_run, with_tiny_sections


@pytest.fixture
def in_sections(tmp_path):
    return with_tiny_sections(tmp_path)


@pytest.mark.parametrize(
    "more",
    [
        ("--shuffle", "false", "--nj", "2", "--context-window", "0.4"),
        ("--shuffle", "true", "--cmd", "run.pl", "--nj", "2"),
    ],
)
def test_manifests_rejects_and_accounts_equal_those_of_a_whole_set(tmp_path, in_sections, more):
    (tmp_path / "ids").write_text("u01a\nu22b\nmistyped\n")
    corpus = Table(tmp_path / "corpus").save()
    recipe = corpora.custom_recipe(corpus, *OPTIONS, *more, "--exclude-ids", tmp_path / "ids", "--keep", "speaker!=4")
    message = recipe.fail("--stop-stage", "4", "--max-reject-rate", "0.01", env=in_sections)
    assert "1 of 47 utterances were rejected" in message
    assert "The first is u20b: too short" in message and sections_in(recipe)
    assert "--cmd" not in more or any(recipe.work.glob("exp/log/cuts/merge_buckets.2.log"))

    output = recipe.run("--stop-stage", "4", "--max-reject-rate", "0.5", env=in_sections)
    assert "1 of the 3 ids" in output and not sections_in(recipe) and not recipe.leftovers()
    assert recipe.run("--stop-stage", "4").count("up to date") == 5 and recipe.script("validate.py").returncode == 0
    assert ("sections" in recipe.stamp("state/stamps/cuts/custom_train.json")["facts"]) == ("false" in more)
    found, members = results(recipe), list(members_of(recipe.manifest("cuts", "train")))
    recipe.run("--stage", "3", "--stop-stage", "3", "--force", "--nj", "1", env=in_sections)
    assert list(members_of(recipe.manifest("cuts", "train"))) == members
    recipe.run("--stage", "1", "--stop-stage", "4", "--force")
    assert "sections" not in recipe.stamp("state/stamps/normalize/custom_train.json")["facts"]
    assert results(recipe) == found

    message = recipe.fail("--stage", "1", "--stop-stage", "3", "--keep", "speeker!=4", "--force", env=in_sections)
    assert "no cut of train has a field speeker" in message


def test_a_rerun_redoes_the_sections_that_changed_and_gives_a_fresh_runs_gzip_members(tmp_path, in_sections):
    def written():
        return {path: list(members_of(path)) for path in recipe.work.glob("data/**/*.jsonl.gz")}

    table, rng = Table(tmp_path / "corpus"), random.Random(0)
    options = "--shuffle", "false", "--max-reject-rate", "0.5", "--split-sets", "train"
    recipe = corpora.custom_recipe(table.save(), *OPTIONS, *options)
    recipe.run("--stop-stage", "4", env=in_sections)
    assert sections_run(tmp_path)["normalize"] > 2
    pieces = recipe.snapshot("data/fbank/*_split/*")

    table.rows["u09b"][3] = "the edit"
    table.save()
    recipe.run("--stop-stage", "4", env=in_sections)
    assert sections_run(tmp_path) == {"manifests": 0, "normalize": 1, "cuts": 1, "fbank": 1}
    assert len(rewritten(pieces, recipe.snapshot("data/fbank/*_split/*"))) == 1 < len(pieces)
    assert recipe.records("fbank", "train")["u09b_sp0.9"]["supervisions"][0]["text"] == "THE EDIT"

    # Rows come and go, and the bytes of a manifest are damaged without a change of its size.
    for name in rng.sample(sorted(table.rows), 5):
        del table.rows[name]
    table.add(30)
    table.save()
    data = bytearray((path := recipe.manifest("cuts", "train")).read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)
    recipe.run("--stop-stage", "4", env=in_sections)
    shutil.rmtree(recipe.work / "exp/edited")  # where the damaged file is kept
    incremental, found = written(), results(recipe)
    recipe.run("--stage", "1", "--stop-stage", "4", "--force", env=in_sections)
    assert written() == incremental and results(recipe) == found and recipe.script("validate.py").returncode == 0
    in_pieces = [cut for path in sorted(recipe.work.glob("data/fbank/*_split/*")) for cut in jsonl.read_lines(path)]
    assert in_pieces == list(jsonl.read_lines(recipe.manifest("fbank", "train")))


def test_text_in_another_language_is_found_across_sections(tmp_path, in_sections):
    table = Table(tmp_path / "corpus")
    for row in table.rows.values():
        row[3] = "nous sommes allés au marché pour acheter des légumes frais avec les enfants de nos voisins"
    recipe = corpora.custom_recipe(table.save(), *OPTIONS)
    assert "looks like French" in recipe.fail("--stop-stage", "2", env=in_sections)
    assert sections_run(tmp_path)["normalize"] > 2


def test_an_edit_of_a_text_alone_keeps_the_division(tmp_path):
    table = Table(tmp_path / "corpus")
    recipe = Recipe(tmp_path / "work", "--recipe", "custom", "--corpus-dir", table.save(), "--dev-fraction", "0.2")
    recipe.run("--stop-stage", "1")
    record, held_out = recipe.snapshot("state/divisions/*"), recipe.records("manifests", "dev", "supervisions")
    table.rows[name := min(held_out)][3] = "edited"
    table.save()
    recipe.run("--stop-stage", "1")
    now = recipe.records("manifests", "dev", "supervisions")
    assert now.keys() == held_out.keys() and now[name]["text"] == "edited"
    assert record and recipe.snapshot("state/divisions/*") == record

    table.rows[name][4] = "another"
    table.save()
    recipe.run("--stop-stage", "1")
    assert recipe.snapshot("state/divisions/*") != record


def test_a_moved_work_directory_gets_its_codes_and_indexes_joined_again(finished, in_sections, tmp_path):
    usage = [
        finished.stamp(path)["facts"].get("usage")
        for path in sorted(finished.work.glob("state/stamps/code*/**/manifest.json"))
    ]
    moved = Recipe(shutil.move(finished.work, tmp_path / "moved"))
    expected = Recipe(shutil.copytree(moved.work, finished.work, symlinks=True)).outputs()
    archives = moved.snapshot("data/**/*.h5")
    moved.run("--stop-stage", "9", env=in_sections | {"LEAST_A_SECTION": "1000"})  # so that the shards stay
    assert moved.outputs() == expected and moved.snapshot("data/**/*.h5") == archives and not sections_in(moved)
    assert any(moved.work.glob("state/stamps/codebooks/*/*/manifest/sections*"))
    assert any(usage) and usage == [
        moved.stamp(path)["facts"].get("usage")
        for path in sorted(moved.work.glob("state/stamps/code*/**/manifest.json"))
    ]
