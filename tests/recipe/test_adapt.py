"""--adapt and --missing-text as a user runs them. The CTC models have seeded weights, and the speech is synthetic."""

import csv
import os
import shutil
import signal

import jiwer
import numpy as np
import pyarrow.parquet
import pytest
import soundfile
import transformers

from khumbu.models.device import Device
from khumbu.models.hub import download
from khumbu.teachers.config import MORE_FILES
from khumbu.teachers.table import load_teacher
from support import corpora, models
from support.browser import opened
from support.driving import Recipe, online, rewritten, wait_for

ADAPT = "--stop-stage", "adapt"


def half_transcribed(spoken_corpus, folder):
    """Every third training utterance has no text, and so has one of dev."""
    for role, source in (("train", corpora.TRAIN), ("dev", corpora.DEV)):
        lines = (
            line
            for path in sorted((spoken_corpus / source).rglob("*.trans.txt"))
            for line in path.read_text().splitlines()
        )
        for number, (name, text) in enumerate(line.split(maxsplit=1) for line in lines):
            (folder / role).mkdir(parents=True, exist_ok=True)
            shutil.copy(next(spoken_corpus.rglob(f"{name}.flac")), folder / role)
            if number % 3 != 1:
                (folder / role / f"{name}.txt").write_text(text.lower())
    return Recipe(folder.parent / "work", "--recipe", "custom", "--corpus-dir", folder)


def texts(recipe, folder, name):
    return {key: cut["supervisions"][0] for key, cut in recipe.records(folder, name).items()}


def test_a_model_is_adapted_labels_the_rest_and_teaches(spoken_corpus, tmp_path):
    recipe = half_transcribed(spoken_corpus, tmp_path / "corpus")
    assert "--missing-text keep or label takes them" in recipe.attempt("--stop-stage", "1").stdout
    start = models.save_teacher(tmp_path / "start", models.make_teacher("Wav2Vec2Model"))
    options = "--adapt", start, "--missing-text", "label", "--adapt-epochs", "1", "--adapt-lr", "1e-6"
    output = recipe.run(*options, *ADAPT, "--adapt-rounds", "2", "--report", "true")
    assert "round 2 learnt from" in output and "WER before none, after" in output
    given, labelled = texts(recipe, "cuts", "train"), texts(recipe, "adapt", "train")
    for name, own in labelled.items():
        if text := given[name].get("text"):
            assert (own["text"], own["custom"]) == (text, {"text_source": "given", "confidence": 1.0})
        else:
            assert own["text"].islower() and own["custom"]["text_source"].startswith("start-round")
            assert 0 < own["custom"]["confidence"] < 0.9
    dev = texts(recipe, "adapt", "dev")
    assert [each.get("text") for each in dev.values()] == [
        each.get("text") for each in texts(recipe, "cuts", "dev").values()
    ]
    with opened(recipe) as page:
        assert "The adapted model" in page.inner_text("body") and "model-labelled" in page.inner_text("body")

    # Plain transformers, and the script, give the WER that the stage has printed.
    scored = {
        tmp_path / f"corpus/dev/{name.removeprefix('dev-')}.flac": each["text"]
        for name, each in dev.items()
        if "text" in each
    }
    model = recipe.work / "exp/adapt/model"
    pipeline = transformers.pipeline("automatic-speech-recognition", str(model))
    said = [" ".join(pipeline(soundfile.read(path, dtype="float32")[0])["text"].split()) for path in scored]
    lines = recipe.script("transcribe.py", *scored).stdout.splitlines()
    bare = [" ".join(each.replace("<s>", "").replace("</s>", "").split()) for each in said]
    assert jiwer.cer(bare, [line.split("\t")[1] for line in lines]) < 0.02
    assert f"after {100 * jiwer.wer(list(scored.values()), bare):.2f}%" in output

    trained = recipe.snapshot("exp/adapt/**/*")
    teaching = "--teacher", "adapted", "--embedding-layer", "2", "--num-codebooks", "2", "--quantizer-steps", "3"
    recipe.run(*teaching, "--max-teacher-wer", "1000", "--keep", "confidence>=0.9", "--make", "indexes parquet")
    assert not rewritten(trained, recipe.snapshot("exp/adapt/**/*")) and recipe.script("validate.py").returncode == 0
    exported = pyarrow.parquet.read_table(recipe.work / "data/parquet/train").to_pylist()
    assert {row["id"] for row in exported} == {name for name, each in given.items() if "text" in each}
    assert "real time" not in recipe.run("--make", "indexes parquet")


def test_a_worse_model_is_not_taken_and_a_killed_run_resumes_to_the_same_weights(spoken_corpus, tiny_teacher, tmp_path):
    recipe = half_transcribed(spoken_corpus, tmp_path / "corpus")
    options = "--adapt", tiny_teacher, "--missing-text", "keep", "--adapt-epochs", "12", "--adapt-lr", "1e-9", *ADAPT
    assert "unchanged, since adapting did not help" in recipe.run(*options)
    assert (recipe.work / "exp/adapt/model/model.safetensors").read_bytes() == (
        tiny_teacher / "model.safetensors"
    ).read_bytes()

    other = Recipe(tmp_path / "other", *recipe._first_options)
    options = *options, "--adapt-lr", "1e-3"
    recipe.run(*options)
    with other.start(*options) as run:
        wait_for(lambda: any(other.work.glob("exp/adapt/*/last.pt")), pause=0.001)
        os.killpg(run.pid, signal.SIGKILL)
    assert "going on from update" in other.run(*options)
    (weights,) = other.work.glob("exp/adapt/*/model/model.safetensors")
    assert weights.read_bytes() == (recipe.work / weights.relative_to(other.work)).read_bytes()


def test_the_student_learns_from_the_indexes_of_cuts_without_text(spoken_corpus, tiny_teacher, tmp_path):
    recipe = half_transcribed(spoken_corpus, tmp_path / "corpus")
    teaching = "--teacher", tiny_teacher, "--embedding-layer", "2", "--num-codebooks", "2", "--quantizer-steps", "3"
    student = "--rnn-size", "8", "--num-rnn-layers", "1", "--num-epochs", "1", "--codec", "mel_vq"
    output = recipe.run(
        "--missing-text", "keep", *teaching, *student, "--stop-stage", "11", "--exports", "parquet kaldi"
    )
    lacking = [sum("text" not in each for each in texts(recipe, "cuts", name).values()) for name in ("train", "dev")]
    assert f"train: dropped: no text: {lacking[1]}\n" in output, "only dev's"
    plain = recipe.run("--stage", "11", "--stop-stage", "11", "--codebook-loss-scale", "0")
    assert lacking[0] > 3 and f"train: dropped: no text: {sum(lacking)}\n" in plain


def test_what_adapting_lacks_is_named(spoken_corpus, tiny_teacher, tmp_path):
    recipe = half_transcribed(spoken_corpus, tmp_path / "corpus")
    assert "only with --adapt, or --missing-text label" in recipe.fail(*ADAPT)
    assert "needs a model" in recipe.fail("--missing-text", "label", "--transcriber", "none", *ADAPT)
    assert "--teacher adapted needs --adapt" in recipe.fail(
        "--teacher", "adapted", "--stop-stage", "7", "--skip-stages", "5"
    )
    assert "needs dev cuts" in recipe.fail("--adapt", tiny_teacher, "--missing-text", "keep", "--dev-sets", "", *ADAPT)


@pytest.mark.hub
@pytest.mark.long
def test_whisper_is_adapted_and_labels(real_corpora, tmp_path):
    transcript = next(iter(sorted(real_corpora.glob("LibriSpeech/test-clean/1089/*/*.txt"))))
    lines = sorted(
        (line.split(maxsplit=1) for line in transcript.read_text().splitlines()), key=lambda each: len(each[1])
    )[:5]
    (tmp_path / "corpus").mkdir()
    with (tmp_path / "corpus/all.csv").open("w") as table:
        rows = [(transcript.with_name(f"{name}.flac"), text, "train") for name, text in lines]
        csv.writer(table).writerows(
            [("path", "text", "set"), *rows[:3], (rows[3][0], "", "train"), (*rows[4][:2], "dev")]
        )
    recipe = Recipe(tmp_path / "work", "--recipe", "custom", "--corpus-dir", tmp_path / "corpus")
    online(recipe, "--adapt", "openai/whisper-tiny", "--missing-text", "label", "--adapt-epochs", "2", *ADAPT)
    (label,) = (each for each in texts(recipe, "adapt", "train").values() if each["custom"]["text_source"] != "given")
    assert jiwer.cer(rows[3][1], label["text"]) < 0.3 and 0.3 < label["custom"]["confidence"] < 1
    (trained,) = recipe.work.glob("exp/adapt/*/model")
    said = recipe.script("transcribe.py", "--model", trained, rows[0][0]).stdout.split("\t")[1]
    assert jiwer.cer(rows[0][1], said.strip().upper()) < 0.15


@pytest.mark.hub
@pytest.mark.long
def test_a_label_that_loops_has_no_confidence(real_corpora):
    folder = download("openai/whisper-tiny", None, "--adapt", lambda folder: None, MORE_FILES)
    word = soundfile.read(min(real_corpora.glob("LibriSpeech/test-clean/1089/*/*.flac")), dtype="float32")[0][:24000]
    model = load_teacher(folder, None, "float32", Device.cpu())
    assert model.transcript([word], "en")[1] > 0.2
    words, confidence = model.transcript([np.tile(word, 16)], "en")
    assert len(words) > 16 and confidence == 0
