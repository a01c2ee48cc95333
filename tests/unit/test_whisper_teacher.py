import numpy as np
import pytest
import soundfile
import torch
import transformers

from khumbu.errors import Unavailable, UserError
from khumbu.models.device import Device
from khumbu.models.hub import download
from khumbu.teachers.choice import teacher_sources, teachers_of
from khumbu.teachers.config import MORE_FILES
from khumbu.teachers.table import load_teacher
from support import corpora, models


@torch.no_grad()
def hidden_state(folder, samples, layer):
    features = transformers.WhisperFeatureExtractor()(samples, sampling_rate=16000, return_tensors="pt").input_features
    encoder = transformers.WhisperModel.from_pretrained(folder).encoder
    return encoder(features, output_hidden_states=True).hidden_states[layer][0, : -(-len(samples) // 320)].numpy()


@pytest.mark.parametrize(
    ("precision", "device", "most"),
    [
        ("float32", Device.cpu(), 1e-8),
        ("float32", Device(), 1e-8),
        ("int16", Device.cpu(), 1e-5),
        ("bfloat16", Device.cpu(), 1e-3),
    ],
)
def test_embeddings_are_transformers(spoken_corpus, tmp_path, precision, device, most):
    speech, teacher = (
        corpora.speech(spoken_corpus, 16000, 42),
        load_teacher(models.save_whisper(tmp_path), 2, precision, device),
    )
    clips = [speech[:100], speech[:50_001], speech]
    short, usual, long = teacher.batch(clips)
    windows = [hidden_state(tmp_path, speech[:480_000], 2)[:1250], hidden_state(tmp_path, speech[320_000:], 2)[250:]]
    for found, expected in ((usual, hidden_state(tmp_path, clips[1], 2)), (long, np.concatenate(windows))):
        assert np.square(found - expected).mean() < most * expected.var(0).mean()
    assert len(short) == 1 and np.array_equal(usual, teacher(clips[1]))


@pytest.mark.hub
def test_it_transcribes_in_the_language_that_it_is_given(real_corpora):
    try:
        folder = download("openai/whisper-tiny", None, "--teacher", lambda folder: None, MORE_FILES)
    except Unavailable:
        pytest.skip("the model cannot be downloaded here")
    samples = soundfile.read(min(real_corpora.glob("LibriSpeech/test-clean/*/*/*-0003.flac")), dtype="float32")[0]
    whisper = load_teacher(folder, None, "float32", Device.cpu())
    english, unknown, russian = (whisper.words([whisper(samples)], language) for language in ("en", "xyz", "ru"))
    assert english == unknown != russian and "mind" in english[-1]


def test_naming_teachers(tmp_path):
    (spaced := tmp_path / "my model").mkdir()
    assert teachers_of(teacher_sources(str(spaced)), 9) == [(str(spaced), 9)]
    assert teachers_of(gone := str(tmp_path / "old models/a"), 9) == [(gone, 9)]
    assert teachers_of(teacher_sources(f"a/b '{spaced}'"), (9, 8)) == [("a/b", 9), (str(spaced), 8)]
    assert teachers_of("a/b a/c", 9) == [("a/b", 9), ("a/c", 9)] and teachers_of("a/b", (1, 2)) == [
        ("a/b", 1),
        ("a/b", 2),
    ]
    for teacher, layers in (("a/b a/c", (1, 2, 3)), ("a/b c/b", (9, 8)), ("a/b a/b", 9)):
        with pytest.raises(UserError):
            teachers_of(teacher, layers)
