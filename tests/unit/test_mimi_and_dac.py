"""Against transformers, on the real architectures with seeded weights, and on Mimi's own."""

import numpy as np
import pytest
import soundfile
import soxr
import torch
import transformers

from khumbu.codecs import by_transformers
from khumbu.codecs.by_transformers import Dac, Decoder
from khumbu.codecs.mimi import Mimi
from khumbu.errors import Unavailable
from khumbu.models.device import Device
from khumbu.models.hub import model_path
from support import corpora, models


@pytest.fixture(scope="module")
def speech(spoken_corpus):
    return corpora.speech(spoken_corpus, 24000, 21)


@torch.no_grad()
def reference(model, samples, codebooks):
    count = {"n_quantizers" if isinstance(model, transformers.DacModel) else "num_quantizers": codebooks}
    return model.encode(torch.tensor(samples)[None, None], **count).audio_codes[0].T.numpy()


@pytest.mark.parametrize("device", [Device.cpu(), Device()], ids=["tuned", "plain"])
def test_mimi_gives_transformers_codes_at_any_length_and_in_any_blocks(speech, tmp_path, device):
    model, ours = transformers.MimiModel.from_pretrained(models.save_mimi(tmp_path)), Mimi(tmp_path, 5, device)
    for length in (1, 959, 1920, 1921, 120 * 1920 + 3, len(speech)):
        expected = reference(model, samples := speech[-length:], 5)
        assert ours(samples).shape == expected.shape == (-(-length // 1920), 5)
        assert (ours(samples) == expected).mean() >= 0.99
    assert len(np.unique(expected[:, 0])) > 5
    np.testing.assert_array_equal(np.concatenate(list(ours.stream(np.array_split(speech, 17)))), ours(speech))
    np.testing.assert_array_equal(Mimi(tmp_path, 1, device)(speech), ours(speech)[:, :1])


def test_dac_in_pieces_gives_transformers_codes_and_audio(speech, tmp_path, monkeypatch):
    monkeypatch.setattr(by_transformers, "_DAC_FRAMES", 100)
    model, samples = transformers.DacModel.from_pretrained(models.save_dac(tmp_path)), speech[: 250 * 320 + 7]
    codes = np.concatenate(list(Dac(tmp_path, 4).stream(np.array_split(samples, 3))))
    expected = reference(model, np.pad(samples, (0, 313)), 4)
    assert codes.shape == (251, 4) and (codes == expected).mean() > 0.99 and len(np.unique(codes[:, 0])) > 20
    whole = model.decode(audio_codes=torch.tensor(codes).T[None]).audio_values.detach().flatten().numpy()
    pieces = np.concatenate(list(Decoder(tmp_path, "dac")(codes)))
    np.testing.assert_allclose(pieces[: len(whole)], whole, atol=1e-3 * np.abs(whole).max())


@pytest.mark.hub
def test_the_real_mimi_on_real_speech(real_corpora):
    try:
        folder = model_path("kyutai/mimi", "--codec-model", lambda folder: None)
    except Unavailable as error:
        pytest.skip(str(error))
    samples, rate = soundfile.read(
        sorted((real_corpora / "LibriSpeech/test-clean").rglob("*.flac"))[0], dtype="float32"
    )
    samples = soxr.resample(samples, rate, 24000)
    expected = reference(transformers.MimiModel.from_pretrained(folder), samples, 32)
    assert len(expected) > 125 and (Mimi(folder, 32)(samples) == expected).mean(0).min() >= 0.99
