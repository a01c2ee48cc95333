"""No result outlives its audio, and none of the user's work is thrown away."""

import gzip
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from support import corpora, models
from support.corpora import DEV, TRAIN, custom_recipe, noise, write_audio
from support.driving import ANY_WER, Recipe, assert_same_arrays, rewritten

VQ = "vq_fbank_layer2_cb2"


@pytest.fixture
def clips(tmp_path):
    """Of one size and one time, each in a shard and a folder of its own."""
    for number, name in enumerate("abc"):
        os.utime(write_audio(tmp_path / f"corpus/{name}/1.wav", noise(16000, number)), (0, 1e9))
    recipe = custom_recipe(tmp_path / "corpus", "--shard-seconds", "1")
    recipe.run()
    return recipe


def swap(first, second):
    spare = first.rename(first.with_name("spare"))
    second.rename(first)
    spare.rename(second)


@pytest.mark.parametrize("what", ["{}/1.wav", "{}"])
def test_swapped_clips_get_their_own_features(clips, tmp_path, what):
    old, archives = clips.arrays("fbank", "train"), clips.snapshot("**/*.lca")
    swap(*(tmp_path / "corpus" / what.format(name) for name in "ab"))
    result = clips.script("validate.py")
    assert result.returncode == 1 and result.stdout.count("is not the audio that the results") == 2
    assert "out of date" in clips.run("--status")
    assert "needs stage 3 (cuts), which is out of date" in clips.fail("--stage", "4")
    clips.run()
    assert_same_arrays(clips.arrays("fbank", "train"), {"a-1": old["b-1"], "b-1": old["a-1"], "c-1": old["c-1"]})
    assert len(rewritten(archives, clips.snapshot("**/*.lca"))) == 2 and clips.script("validate.py").returncode == 0


def test_touched_or_copied_audio_redoes_nothing_and_edited_audio_is_redone(clips, tmp_path):
    before = clips.snapshot("data/**/*")
    (tmp_path / "corpus/a/1.wav").chmod(0o600)
    assert "stage 4 (fbank): utterances in 3" in clips.run("--stage", "4")
    os.utime(tmp_path / "corpus/b/1.wav")
    assert clips.run().count("up to date") == 4 and clips.snapshot("data/**/*") == before

    old, archives = clips.arrays("fbank", "train"), clips.snapshot("**/*.lca")
    shutil.copytree(tmp_path / "corpus", tmp_path / "copy", copy_function=shutil.copyfile)
    with (tmp_path / "copy/c/1.wav").open("r+b") as file:
        file.seek(9001)
        file.write(b"\x7f")
    assert "left for run.sh" in clips.script("relocate.py", "--corpus-dir", tmp_path / "copy").stdout
    clips.run()
    assert len(rewritten(archives, clips.snapshot("**/*.lca"))) == 1
    assert not np.array_equal(clips.arrays("fbank", "train")["c-1"], old["c-1"])


def test_a_swapped_transcript_or_model_is_noticed(tmp_path):
    from khumbu.engine.work_dir import WorkDir
    from khumbu.models.records import fetch_model, find_model
    from support.in_process import prepare

    for number, name in enumerate("ab"):
        (text := write_audio(tmp_path / f"corpus/{name}.wav", noise(8000, number)).with_suffix(".txt")).write_text(name)
        weights = models.save_teacher(tmp_path / name, models.make_teacher(seed=number)) / "model.safetensors"
        for path in (text, weights):
            os.utime(path, (0, 1e9))
    prepare(tmp_path / "corpus")
    first = fetch_model(WorkDir(tmp_path), str(tmp_path / "a"), "--teacher", lambda folder: None)
    swap(tmp_path / "corpus/a.txt", tmp_path / "corpus/b.txt")
    swap(tmp_path / "a/model.safetensors", tmp_path / "b/model.safetensors")
    assert prepare(tmp_path / "corpus")["train"]["a"]["text"] == "b"
    assert find_model(WorkDir(tmp_path), str(tmp_path / "a"), "--teacher").identity != first.identity


def test_going_back_computes_nothing_until_the_user_cleans(finished, tiny_teacher, tmp_path):
    def computed():
        return finished.snapshot("exp/log/*/worker*")

    first = {folder: finished.arrays(folder) for folder in ("fbank", "codec", VQ)}
    # The same name, so that the quantizer's file is replaced too.
    other = models.save_teacher(tmp_path / "tiny-teacher", models.make_teacher(seed=1))
    finished.run("--teacher", other, "--bandwidth", "3", "--num-mel-bins", "40", "--perturb-speed", "false")
    assert next(iter(finished.arrays("codec").values())).shape[1] == 4
    logs = computed()
    back = "--teacher", tiny_teacher, "--bandwidth", "6", "--num-mel-bins", "80", "--perturb-speed"
    assert "not computed again" in finished.run(*back) and logs and computed() == logs
    for folder, arrays in first.items():
        assert_same_arrays(finished.arrays(folder), arrays)
    finished.run("--num-codebooks", "1")
    finished.run("--num-codebooks", "2")

    before = finished.snapshot()
    plan = finished.script("clean.py", "--dry-run").stdout
    assert finished.snapshot() == before and "would be freed" in plan
    for spare in ("num_mel_bins 40", "bandwidth 3", "layer2_cb1"):
        assert re.search(rf"[1-9][\d.]* [kM]B  stage \d \(\w+\): .*{spare}", plan), plan
    assert finished.script("clean.py").stdout == plan.replace("would be", "were")
    used = {
        cut["features"]["storage_path"] for name in (TRAIN, DEV) for cut in finished.records("fbank", name).values()
    }
    assert set(map(str, finished.work.rglob("*.lca"))) == used and not list(finished.work.glob("[de]*/**/*_cb1"))
    assert finished.run().count("up to date") == 10 and finished.script("validate.py").returncode == 0
    assert "no results of other settings" in finished.script("clean.py").stdout


def test_cleaning_keeps_what_a_later_manifest_still_points_into(finished):
    finished.run("--num-mel-bins", "40", "--stop-stage", "4")
    assert finished.script("clean.py").returncode == 0
    assert {cut.load_features().shape[1] for cut in finished.cuts(VQ)} == {80}
    assert "stage 9 (codebooks): out of date" in finished.run("--status", "--stop-stage", "4")


def test_a_damaged_result_never_comes_back_from_the_cache(five_shards):
    five_shards.run("--stop-stage", "4")
    with five_shards.held("--stop-stage", "4", "--num-mel-bins", "40", at_shard=1):
        pass
    five_shards.run("--stop-stage", "4", "--num-mel-bins", "80")
    archive = Path(next(iter(five_shards.records("fbank").values()))["features"]["storage_path"])
    archive.write_bytes(archive.read_bytes()[::-1])
    assert "1 results are marked" in five_shards.script("validate.py", "--redo").stderr
    five_shards.run("--stop-stage", "4")
    assert five_shards.outputs() == five_shards.expected


def test_a_manifest_corrected_by_hand_is_kept(clips):
    manifest = clips.manifest("manifests", "train", "supervisions")
    original = manifest.read_bytes()
    manifest.write_bytes(edited := gzip.compress(gzip.decompress(original).replace(b"}", b',"text":"Mine"}')))
    (kept,) = re.findall(r"is kept as (\S+)\. A lasting change belongs in the corpus's own files", clips.run())
    assert Path(kept).read_bytes() == edited and manifest.read_bytes() == original


def test_status_covers_the_stages_beyond_the_recipes_own(clips, tmp_path):
    clips.run("--stage", "10", "--stop-stage", "10", "--exports", "kaldi")
    assert clips.run("--status").count("up to date") == 6
    write_audio(tmp_path / "corpus/d/1.wav", noise(16000, 3))
    clips.run("--report", "true")
    assert "stage 10 (export): out of date" in clips.run("--status")
    report = (clips.work / "exp/report/index.html").read_text()
    assert (
        re.search(r"download.*?<td class=\"n\"[^>]*>\s*(\d+)", report[report.index('id="accounts"') :], re.DOTALL)[1]
        == "4"
    )


def test_a_teacher_that_gets_most_words_wrong_stops_the_run(recipe, tiny_teacher):
    recipe.run("--stop-stage", "3")
    options = ["--stage", "7", "--stop-stage", "7", f"--teacher={tiny_teacher}", "--embedding-layer", "2"]
    assert "above --max-teacher-wer 50" in recipe.fail(*options)
    assert "needs stage 7" in recipe.fail("--stage", "8") and not list(recipe.work.glob("exp/vq/*/*.h5"))
    recipe.run(*options, *ANY_WER)


def test_a_second_corpus_never_wins_in_silence(clips, tmp_path):
    write_audio(tmp_path / "other/1.wav", noise(8000))
    before = clips.snapshot()
    assert "given twice" in clips.fail("--corpus-dir", tmp_path / "corpus", "--corpus-dir", tmp_path / "other")
    assert "given twice" in clips.fail("--train-sets", "a", "--train-sets", "b")
    assert "another --work-dir, or give --replace-corpus" in clips.fail("--corpus-dir", tmp_path / "other")
    assert clips.snapshot() == before
    clips.run("--corpus-dir", tmp_path / "other", "--replace-corpus")
    assert list(clips.records("fbank", "train")) == ["1"]
    clips.run("--prefix", "second", "--corpus-dir", tmp_path / "corpus", "--stop-stage", "1")
    assert "--replace-corpus" in clips.fail("--prefix", "custom")


def test_a_failure_on_the_driver_is_in_the_log(tmp_path):
    corpora.add_utterance(tmp_path / "corpus", "1-1-0", noise(800)).write_bytes(b"")
    recipe = Recipe(
        tmp_path / "work", "--recipe", "custom", "--corpus-dir", tmp_path / "corpus", "--corpus-format", "audio"
    )
    message = recipe.fail().removeprefix("khumbu: ")
    assert "were rejected" in message and message in (recipe.work / "exp/log/manifests/stage.log").read_text()
