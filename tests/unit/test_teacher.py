import json
import pickle

import numpy as np
import pytest
import torch
import transformers

from khumbu import hardware
from khumbu.errors import UserError
from khumbu.models.device import Device
from khumbu.teachers.ctc import CtcVocabulary
from khumbu.teachers.precision import fastest_passing
from khumbu.teachers.table import read_teacher_config
from khumbu.teachers.teacher import Teacher
from support import corpora, models

VARIANTS = {
    "wav2vec2 group norm": ("Wav2Vec2ForCTC", {}),
    "wav2vec2 layer norm": ("Wav2Vec2ForCTC", models.LAYER_NORM),
    "wav2vec2 for pre-training": ("Wav2Vec2ForPreTraining", {"conv_bias": True, "num_conv_pos_embeddings": 15}),
    "wav2vec2 with wide convolutions": ("Wav2Vec2Model", {"conv_dim": (64,) * 7, "num_conv_pos_embeddings": 128}),
    "MMS": ("Wav2Vec2ForCTC", models.LAYER_NORM | {"adapter_attn_dim": 8}),
    "HuBERT group norm": ("HubertModel", {"feat_proj_layer_norm": False, "hidden_act": "relu"}),
    "HuBERT layer norm": ("HubertForCTC", models.LAYER_NORM),
    "HuBERT batch norm": ("HubertModel", {"conv_pos_batch_norm": True}),
    "WavLM group norm": ("WavLMModel", {"num_buckets": 32, "max_bucket_distance": 80}),
    "WavLM layer norm": ("WavLMForCTC", models.LAYER_NORM),
}


@pytest.fixture(scope="module")
def samples(spoken_corpus):
    return corpora.speech(spoken_corpus, 16000, 4.7) + 0.01


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_layer_and_the_head_equal_transformers(variant, samples, tmp_path):
    architecture, config = VARIANTS[variant]
    model = models.make_teacher(architecture, **config)
    normalize = "group" not in variant
    folder = models.save_teacher(tmp_path, model, normalize)
    expected = models.hidden_states(folder, samples)
    for layer in (1, 2, 3):
        np.testing.assert_allclose(Teacher(folder, layer)(samples), expected[layer], atol=2e-4)
    in_a_batch = Teacher(folder, 3, device=Device()).batch([9 * samples[:7000], samples])[1]
    np.testing.assert_allclose(in_a_batch, expected[3], atol=2e-4)
    assert np.abs(expected[2] - expected[3]).mean() > 0.05
    if architecture.endswith("ForCTC"):
        inputs = transformers.Wav2Vec2FeatureExtractor(do_normalize=normalize)(samples, sampling_rate=16000)
        logits = model(torch.tensor(np.array(inputs.input_values))).logits[0].detach().numpy()
        np.testing.assert_allclose(Teacher(folder, None)(samples), logits, atol=2e-4)


def test_sharded_and_older_weight_files_give_the_same(samples, tiny_teacher, tmp_path):
    expected = Teacher(tiny_teacher, 3)(samples)
    sharded = models.save_teacher(tmp_path / "sharded", max_shard_size="60KB")
    assert len(list(sharded.glob("*.safetensors"))) > 1
    np.testing.assert_array_equal(Teacher(sharded, 3)(samples), expected)

    older = models.save_teacher(tmp_path / "older")
    (older / "model.safetensors").unlink()
    state = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor
        for name, tensor in models.make_teacher().state_dict().items()
    }
    for zipped in (True, False):
        torch.save(state, older / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
        np.testing.assert_array_equal(Teacher(older, 3)(samples), expected)


class _MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_code_in_a_weights_file_is_never_run(tmp_path):
    folder = models.save_teacher(tmp_path / "teacher")
    (folder / "model.safetensors").unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(_MakesAFile(tmp_path / "ran")))
    with pytest.raises(UserError, match="cannot read the weights"):
        Teacher(folder, 1)
    assert not (tmp_path / "ran").exists()


def test_missing_weights_are_an_error_not_random_ones(tmp_path):
    folder = models.save_teacher(tmp_path)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 4}))
    with pytest.raises(UserError, match=r"lack encoder\.layers\.3"):
        Teacher(folder, 4)


@pytest.mark.parametrize(("length", "frames"), [(400, 1), (16000, 49), (16079, 49), (16080, 50)])
def test_frame_counts(tiny_teacher, length, frames):
    assert len(Teacher(tiny_teacher, 1)(corpora.noise(length))) == frames


def test_a_clip_is_whole_up_to_a_minute_and_in_aligned_windows_past_it(tmp_path):
    # Without attention and per-clip statistics a frame depends only on its surroundings,
    # so windows must give exactly the frames of a single pass.
    model = models.make_teacher(**models.LAYER_NORM)
    model.wav2vec2.encoder.layers[0].attention.out_proj.weight.data.zero_()
    teacher = Teacher(models.save_teacher(tmp_path, model, normalize=False), 1)
    long = corpora.noise(131 * 16000 + 123)
    assert len(list(teacher.stream([long[: 60 * 16000]]))) == 1
    for length in (60 * 16000 + 1, len(long)):
        windows = list(teacher.stream(np.array_split(long[:length], 7)))
        assert len(windows) > 1
        np.testing.assert_allclose(np.concatenate(windows), teacher.whole(long[:length]), atol=1e-4)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("architecture", ["Wav2Vec2Model", "WavLMModel"])
def test_bfloat16_stays_close_with_or_without_the_hardware(architecture, native, samples, tmp_path, monkeypatch):
    if native and not hardware.cpu_has_bfloat16():
        pytest.skip("this processor has no bfloat16")
    monkeypatch.setattr(hardware, "cpu_has_bfloat16", lambda: native)
    folder = models.save_teacher(tmp_path, models.make_teacher(architecture))
    exact, rough = (Teacher(folder, 2, precision)(samples) for precision in ("float32", "bfloat16"))
    assert 1e-7 < np.square(exact - rough).mean() / exact.var() < 0.01


@pytest.mark.skipif(not hardware.runs_tuned_code(), reason="this processor takes float32 for int16")
@pytest.mark.parametrize("architecture", ["Wav2Vec2Model", "WavLMModel"])
def test_int16_is_far_closer_than_bfloat16(architecture, samples, tmp_path):
    folder = models.save_teacher(tmp_path, models.make_teacher(architecture))
    exact, fine, rough = (Teacher(folder, 2, precision)(samples) for precision in ("float32", "int16", "bfloat16"))
    assert 1e-11 < np.square(exact - fine).mean() < np.square(exact - rough).mean() / 50


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int16", "int8"])
@pytest.mark.parametrize("device", [Device.cpu(), Device()], ids=["tuned", "torch"])
def test_a_clip_is_the_same_in_any_batch(tiny_teacher, samples, precision, device):
    teacher = Teacher(tiny_teacher, 3, precision, device)
    clips = [0.02 * samples[:16000], samples, samples[:400], samples[::-1].copy(), samples[999:50000]]
    for together, clip in zip(teacher.batch(clips), clips, strict=True):
        np.testing.assert_array_equal(together, teacher(clip))


def test_weights_stored_in_half_precision_are_read(samples, tmp_path):
    for dtype in (torch.bfloat16, torch.float16):
        stored = models.save_teacher(tmp_path / str(dtype), models.make_teacher().to(dtype))
        widened = models.save_teacher(tmp_path / "widened", models.make_teacher().to(dtype).float())
        np.testing.assert_array_equal(Teacher(stored, 2)(samples), Teacher(widened, 2)(samples))


def test_greedy_decoding_equals_the_tokenizer(tiny_teacher):
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(tiny_teacher / "vocab.json"))
    ids = np.random.default_rng(0).choice([0, 0, 4, 6, 6, 7, 8], 500)
    pieces = np.array_split(np.eye(32)[ids], 9)
    assert CtcVocabulary(tiny_teacher, 0).words(pieces) == tokenizer.decode(ids).split()


def test_another_kind_of_model_is_refused(tiny_encodec):
    with pytest.raises(UserError, match="must be a wav2vec2, HuBERT, WavLM, MERT or Whisper"):
        read_teacher_config(tiny_encodec, "x")


def test_the_fastest_precision_that_passes_is_taken():
    rises = {"int8": 0.03, "bfloat16": 0.001, "float32": 0.0}
    assert fastest_passing(rises, {"int8": 1, "bfloat16": 5, "float32": 9}) == "bfloat16"
    assert fastest_passing(rises, {"int8": 1, "bfloat16": 8.9, "float32": 9}) == "float32"
    assert fastest_passing(rises, None) == "bfloat16", "on a GPU, where each takes a tenth of a second"
