"""corrections.tsv as a user writes it, and what a rerun then does."""

import numpy as np
import pyarrow.parquet
import pytest

from support import corpora
from support.corpora import DEV, TRAIN
from support.driving import assert_same_arrays, rewritten
from support.own_steps import OwnRecipe

ARCHIVES = (".lca", ".h5", ".ark")
NOTING = """
from khumbu import per_cut

@per_cut(frame_shift=0.01)
def noting(cut, samples):
    with open("{calls}", "a") as file:
        print(cut.id, file=file)
    return samples[::160, None]
"""


def correct(recipe, *rows, header="id\ttext\tspeaker\tstart\tend\taction\tof_speaker"):
    (recipe.work / "corrections.tsv").write_text("\n".join([header, *rows]) + "\n")


def archives(recipe):
    return {name: state for name, state in recipe.snapshot().items() if name.endswith(ARCHIVES)}


def said(recipe, folder="fbank", name=TRAIN):
    return {key: cut["supervisions"][0] for key, cut in recipe.records(folder, name).items()}


def test_texts_and_speakers_change_and_no_archive_is_written(finished):
    finished.run("--text-rules", "upper")
    before, stored = said(finished), archives(finished)
    first, second, third, *_ = (name for name in before if "_sp" not in name)
    old = before[third]["speaker"]
    correct(finished, f"{first}\tQuite another text", f"{second}\t\t\t\t\tconfirm", f"\t\tanna\t\t\t\t{old}", "typo\tX")
    output = finished.run("--make", "fbank codes indexes parquet")
    assert "corrections.tsv:5: there is no cut of that id" in output and archives(finished) == stored
    after = said(finished)
    assert after.keys() == before.keys() and finished.script("validate.py").returncode == 0
    for name, own in after.items():
        is_corrected = name.partition("_sp")[0] == first
        assert own["text"] == ("QUITE ANOTHER TEXT" if is_corrected else before[name]["text"])
        assert own.get("custom", {}).get("replaced_text") == (before[name]["text"] if is_corrected else None)
        assert (own["speaker"] == "anna") == (before[name]["speaker"] == old)
    exported = pyarrow.parquet.read_table(finished.work / f"data/parquet/{TRAIN}").to_pylist()
    assert {row["id"]: row["text"] for row in exported}[first] == "QUITE ANOTHER TEXT"
    assert "real time" not in finished.run()

    (finished.work / "corrections.tsv").unlink()
    finished.run()
    assert said(finished) == before and archives(finished) == stored


def test_new_borders_compute_that_cut_alone(finished):
    folders = "fbank", "vq_fbank_layer2_cb2"
    before = [finished.arrays(each) for each in folders]
    moved, dropped, *_ = (name for name in before[0] if "_sp" not in name)
    stored = archives(finished)
    correct(finished, f"{moved}\t\t\t0.25\t1.25", f"{dropped}\t\t\t\t\tdrop")
    output = finished.run()
    assert "by the corrections" in output and finished.script("validate.py").returncode == 0
    assert 0 < len(rewritten(stored, archives(finished))) < len(stored)
    for folder, earlier in zip(folders, before, strict=True):
        after = finished.arrays(folder)
        assert_same_arrays(
            *({k: v for k, v in each.items() if not k.startswith((moved, dropped))} for each in (after, earlier))
        )
        assert not any(name.startswith(dropped) for name in after)
    cut = finished.cuts("fbank")[moved]
    assert (cut.start, cut.duration) == (0.25, 1.0)
    np.testing.assert_allclose(cut.load_features()[2:-2], before[0][moved][27:123], atol=0.07)


@pytest.mark.parametrize("options", [(), ("--normalize-loudness", "-23")])
def test_the_other_cuts_of_a_shard_are_copied(tmp_path, options):
    rows = [{"text": "hello", "speaker": f"s{n}"} for n in range(4)]
    own = OwnRecipe(tmp_path, corpora.table_corpus(tmp_path / "corpus", rows), conf="recipe: custom\ndev_fraction: 0\n")
    own.write("noting", NOTING.format(calls=(calls := tmp_path / "calls")))
    own.run("--stop-stage", "4", *options)
    assert len(calls.read_text().split()) == 4
    calls.unlink()
    correct(own, "u1\t\t\t0.25\t1.25")
    own.run("--stop-stage", "4")
    assert own.script("forget.py", "--speaker", "s2", "--yes").returncode == 0
    assert calls.read_text().split() == ["u1"] and list(own.records("fbank", "train")) == ["u0", "u1", "u3"]


def test_a_correction_stays_with_its_audio(tmp_path):
    rows = [{"text": f"text {letter}", "speaker": "s"} for letter in "abc"]
    recipe = corpora.custom_recipe(folder := corpora.table_corpus(tmp_path / "corpus", rows), "--stop-stage", "4")
    recipe.run()
    correct(recipe, "u0\tright for zero", "u1\tright for one")
    recipe.run("--stop-stage", "4")

    # u0 and u2 change their names, and u1 gets other audio.
    for old, new in (("u0", "x"), ("u2", "u0"), ("x", "u2")):
        (folder / f"{old}.wav").rename(folder / f"{new}.wav")
    corpora.write_audio(folder / "u1.wav", corpora.noise(24000, 99))
    output = recipe.run("--stop-stage", "4")
    texts = {name: own["text"].lower() for name, own in said(recipe, name="train").items()}
    assert texts == {"u0": "text a", "u1": "text b", "u2": "right for zero"}
    assert "corrections.tsv:3: the corpus no longer has the audio" in output
    assert "right for one" in (recipe.work / "corrections.tsv").read_text()


def test_a_merged_speaker_does_not_leak_into_a_held_out_set(tmp_path):
    rows = [{"text": f"text {n}", "speaker": f"s{n // 2}", "set": "dev" if n < 2 else "train"} for n in range(6)]
    recipe = corpora.custom_recipe(corpora.table_corpus(tmp_path / "corpus", rows))
    recipe.run("--stop-stage", "4")
    correct(recipe, "s1\ts0", header="of_speaker\tspeaker")
    recipe.run("--stop-stage", "4")
    assert (list(said(recipe, name="train")), list(said(recipe, name="dev"))) == (["u4", "u5"], ["u0", "u1"])


@pytest.mark.parametrize(
    ("row", "message"), [("a\t\t\t\t\tdorp", "the action is 'dorp'"), ("a\t\t\t2\t1", "its end after its start")]
)
def test_a_wrong_row_is_named_before_any_work(recipe, row, message):
    recipe.work.mkdir()
    correct(recipe, row)
    error = recipe.fail("--stop-stage", "3")
    assert "corrections.tsv:2" in error and message in error and not list(recipe.work.glob(f"data/**/*{DEV}*"))
