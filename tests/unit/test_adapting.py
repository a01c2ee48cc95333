"""The parts of a model that adapting trains, against the whole model in transformers; and audio without text."""

import numpy as np
import pytest
import torch
import transformers

from khumbu.adapt.ctc import CtcModel
from khumbu.manifests import Cut, Supervision, mono_recording
from khumbu.teachers.teacher import Teacher
from khumbu.text.languages import language_named
from khumbu.training.plan import Plan
from support import corpora, models
from support.in_process import prepare, rejects


@pytest.mark.parametrize(
    "architecture, config",
    [
        ("Wav2Vec2ForCTC", {}),
        ("Wav2Vec2ForCTC", models.LAYER_NORM),
        ("HubertForCTC", {}),
        ("WavLMForCTC", {}),
        ("WavLMModel", models.LAYER_NORM),
    ],
)
def test_the_upper_layers_on_stored_activations_are_the_saved_model(tmp_path, architecture, config):
    folder = models.save_teacher(tmp_path / "start", models.make_teacher(architecture, **config))
    said = Supervision("a", "a", 0, 1, 0, "Ça coûte 2 euros.")
    cut = Cut(id="a", start=0, duration=1, channel=0, supervisions=[said], recording=mono_recording("a", "", 1, 1))
    model = CtcModel(folder, french := language_named("fr"), CtcModel(folder, french, []).lacking([cut]))
    upper, waves = model.build(frozen=1).eval(), [corpora.noise(9000, 1), corpora.noise(6000, 2)]
    with torch.no_grad():
        for weights in (each for each in upper.parameters() if each.requires_grad):
            weights += 0.05 * torch.randn_like(weights)
        stored = [torch.from_numpy(each) for each in Teacher(folder, 1).batch(waves)]
        ours = upper.logits(torch.nn.utils.rnn.pad_sequence(stored, True), torch.tensor(list(map(len, stored))))
        model.save(saved := tmp_path / "saved")
        whole, processor = (
            each.from_pretrained(saved) for each in (transformers.AutoModelForCTC, transformers.AutoProcessor)
        )
        for wave, own in zip(waves, ours, strict=True):
            theirs = whole(processor(wave, sampling_rate=16000, return_tensors="pt").input_values).logits[0]
            np.testing.assert_allclose(own[: len(theirs)], theirs, atol=1e-3)
    assert processor.tokenizer.decode(model.labels(cut), group_tokens=False).lower() == "ça coûte deux euros"


def test_the_best_epoch_is_by_the_plans_own_figure():
    history = [{"valid_loss": 1, "valid_errors": 0.3}, {"valid_loss": 2, "valid_errors": 0.2}, {"valid_loss": 3}]
    assert [Plan(num_epochs=3, lr=1, judged_by=name).best_epoch(history) for name in ("loss", "errors")] == [1, 2]


HALF_TRANSCRIBED = {
    "beside": {"a.txt": "Hello.", "b.txt": ""},
    "table": {"all.csv": "path,text\na.wav,Hello.\nb.wav,\n"},
    "kaldi": {"wav.scp": "a a.wav\nb b.wav\nc c.wav\n", "text": "a Hello.\nb\n"},
}


@pytest.mark.parametrize("form", HALF_TRANSCRIBED)
def test_audio_without_text_is_kept_only_if_asked(tmp_path, form):
    for seed, name in enumerate("abc"):
        corpora.write_audio(tmp_path / f"corpus/{name}.wav", corpora.noise(8000, seed))
    for name, text in HALF_TRANSCRIBED[form].items():
        (tmp_path / "corpus" / name).write_text(text)
    assert list(prepare(tmp_path / "corpus", "--max-reject-rate", "1")["train"]) == ["a"] and rejects(tmp_path / "work")
    found = prepare(tmp_path / "corpus", "--missing-text", "keep")["train"]
    assert {name: each.get("text") for name, each in found.items()} == {"a": "Hello.", "b": None, "c": None}
    assert not rejects(tmp_path / "work")


@pytest.mark.parametrize("seed", range(3))
def test_dev_is_a_share_of_the_audio_that_has_text(tmp_path, seed):
    rows = [{"text": f"Number {n}." * (n < 10), "speaker": f"s{n // 2}", "set": ""} for n in range(60)]
    corpus = corpora.table_corpus(tmp_path / "corpus", rows)
    options = "--missing-text", "keep", "--dev-fraction", "0.2", "--seed", seed, "--set-column", "none"
    assert [bool(each.get("text")) for each in prepare(corpus, *options)["dev"].values()] == [True, True]
