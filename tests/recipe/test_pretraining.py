"""Stage 14 as a user runs it."""

import json
import re

import numpy as np
import pytest
import soundfile
import soxr
import torch
import transformers

from khumbu.pretrain.objective import encoder_config
from khumbu.pretrain.presets import PRESETS
from khumbu.teachers.teacher import Teacher
from khumbu.training import checkpoints
from khumbu.training.plan import Plan
from support import corpora, hubert, models
from support.driving import Recipe

QUICK = "--pretrain-preset", "demo", "--precision", "float32"


def test_music_becomes_windows_and_a_model_that_teaches_at_75_hz(tmp_path, spoken_corpus, tiny_encodec, finished):
    for number, samples in enumerate(corpora.speech(spoken_corpus, 44100, 42).reshape(4, -1)):
        corpora.write_audio(tmp_path / f"music/track {number}.wav", np.stack([samples, samples], 1), 44100)
    music = Recipe(tmp_path / "pretrained", "--recipe", "music", "--corpus-dir", tmp_path / "music", "--tag", "mine")
    output = music.run(
        "--codec-model",
        tiny_encodec,
        "--export-window",
        "3",
        "--dev-fraction",
        "0.25",
        *QUICK,
        "--pretrain-epochs",
        "2",
    )
    assert re.findall(r"^stage (\d+) ", output, re.MULTILINE) == ["0", "1", "2", "3", "5", "10", "14"]
    assert "12 train and 4 valid rows at 24000 Hz" in output and music.run().count("up to date") == 7
    folder, (cut,) = music.work / "data/hubert", music.cuts("codec", "dev")
    rows, labels = hubert.table(folder, "valid"), hubert.text_labels(folder, "valid", "encodec_2")
    assert [(n, len(row)) for (_, n), row in zip(rows, labels, strict=True)] == [(72000, 225)] * 3 + [(36000, 113)]
    assert [int(label) for row in labels for label in row] == cut.load_features()[:, 2].tolist()
    whole = soxr.resample(soundfile.read(cut.recording.sources[0].source)[0], 44100, 24000)
    np.testing.assert_allclose(np.concatenate([soundfile.read(path)[0] for path, _ in rows]), whole, atol=1e-4)

    model = music.work / "exp/pretrain/mine"
    encoder, found = transformers.AutoModel.from_pretrained(model, output_loading_info=True)
    trained = checkpoints.load(model / "last.pt")["model"]
    assert not any(found.values()) and list(model.glob("tensorboard/events*"))
    assert all(torch.equal(tensor, trained[f"hubert.{name}"]) for name, tensor in encoder.state_dict().items())

    finished.run("--stage", "7", "--teacher", model)
    for cut in finished.cuts("vq_fbank_layer2_cb2"):
        assert cut.codebook_indexes.frame_shift == pytest.approx(1 / 75)
        assert abs(len(cut.load_codebook_indexes()) - 75 * cut.duration) <= 1.3
    np.testing.assert_allclose(
        Teacher(model, 2)(whole[:30000].astype("f")), models.hidden_states(model, whole[:30000])[2], atol=2e-3
    )


def test_a_folder_from_elsewhere_is_checked_and_a_continued_run_equals_an_unbroken_one(tmp_path):
    data = tmp_path / "data"
    hubert.clock_folder(data, [0.5, 2, 2.5, 3], [50, 75], 22050, ("valid", "train_0_2", "train_1_2"))
    schedule = "--dynamic-crops", "0.5 1 2", "--dynamic-crops-epoches", "1 2 4", "--sharding-data", "2"
    effects = "--augmentation-effects", "inbatch_noise_augment mute", "--numpy-memmap-label"
    recipe = Recipe(tmp_path / "work", "--data", data, *QUICK, *schedule, *effects)
    output = recipe.run("--stage", "14", "--tag", "a", "--pretrain-epochs", "4")
    assert "dropped: under --min-sample-size: 3" in output and "stage 0" not in output
    recipe.run("--stage", "14", "--tag", "b", "--pretrain-epochs", "2")
    assert "going on from update" in recipe.run("--stage", "14", "--pretrain-epochs", "4")
    assert len({(recipe.work / f"exp/pretrain/{tag}/model.safetensors").read_bytes() for tag in "ab"}) == 1
    assert "other settings (seed 0 -> 1)" in recipe.fail("--stage", "14", "--training-seed", "1")
    assert "other settings (mask_length 5 -> 9)" in recipe.fail(
        "--stage", "14", "--mask-length", "9", "--training-seed", "0"
    )
    (data / "notes.log").touch()
    assert "up to date" in recipe.run("--stage", "14", "--mask-length", "5")
    hubert.write_labels(data, "train_0_2", "at50", [np.zeros(n, int) for n in (25, 100, 125, 150)])
    assert "other settings (label_origins" in recipe.fail("--stage", "14")
    (data / "dict.at50.txt").write_text("0 1\n")
    assert "would read as <unk>" in recipe.fail("--stage", "14")


def test_fine_tuning_gives_a_teacher_that_transcribes(recipe, tmp_path):
    start = models.save_teacher(tmp_path / "start", models.make_teacher("HubertModel"), normalize=False)
    tuning = "--fine-tuning", "--init-model", start, "--max-updates", "3", "--do-valid-set-test", "--tag", "a"
    output = recipe.run(
        "--stop-stage", "14", "--skip-stages", "4 5 6 7 8 9 11 12 13", "--label-sets", "ltr", *QUICK, *tuning
    )
    folder = recipe.work / "exp/pretrain/a"
    model, found = transformers.AutoModelForCTC.from_pretrained(folder, output_loading_info=True)
    assert "update 3 of 3" in output and not any(found.values())
    moved = (
        model.hubert.encoder.layer_norm.weight - transformers.AutoModel.from_pretrained(start).encoder.layer_norm.weight
    )
    assert 0 < moved.abs().max() < 1e-3
    ids = json.loads((folder / "vocab.json").read_text())
    assert (
        transformers.AutoProcessor.from_pretrained(folder).decode([ids["E"], 0, ids["E"], ids["|"], ids["T"]]) == "EE T"
    )
    assert "%WER" in recipe.run(
        "--stage", "7", "--stop-stage", "7", "--teacher", folder, "--embedding-layer", "1", "--num-utts", "2"
    )


def test_the_95m_preset_has_hubert_bases_parameters_and_merts_schedule():
    with torch.device("meta"):
        assert transformers.HubertModel(encoder_config(PRESETS["mert-95m"])).num_parameters() == 94_371_712
    plan = Plan(num_epochs=1, lr=5e-4, lr_schedule="warmup", warmup_steps=32_000, max_updates=400_000)
    assert [plan.learning_rate(1, n) for n in (16_000, 32_000, 216_001)] == pytest.approx([2.5e-4, 5e-4, 2.5e-4])


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("--pretrain-preset", "mert-95m"), "94,371,712 parameters"),
        ((*QUICK, "--world-size", "2", "--precision", "bfloat16"), "on 2 x cpu in bfloat16"),
    ],
)
def test_a_few_steps_at_full_size_or_under_torchrun(options, expected, tmp_path):
    hubert.clock_folder(tmp_path / "data", [3.2] * 6, [75], splits=("train", "valid"))
    few = "--max-updates", "3", "--pretrain-max-duration", "7"
    output = Recipe(tmp_path / "work").run("--stage", "14", "--data", tmp_path / "data", *options, *few)
    assert "update 3 of 3" in output and expected in output
