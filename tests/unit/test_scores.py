"""Each score against its reference, or against what was done to the audio."""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import soxr

from khumbu.scores import signal
from khumbu.scores.dnsmos import Dnsmos
from support import corpora


@pytest.fixture(scope="module")
def speech(spoken_corpus):
    return corpora.speech(spoken_corpus, 16000, 12)


@pytest.mark.parametrize("seconds", [2.3, 11.5])
def test_dnsmos_is_that_of_speechmos(speech, seconds, monkeypatch):
    # Only its other model, P.808, needs these.
    librosa = MagicMock(**{"power_to_db.return_value": np.zeros((120, 900))})
    monkeypatch.setitem(sys.modules, "librosa", librosa)
    monkeypatch.setitem(sys.modules, "requests", SimpleNamespace(session=None))
    from speechmos import dnsmos

    samples = speech[: round(16000 * seconds)] / 2 + corpora.noise(round(16000 * seconds), level=0.003)
    assert Dnsmos()(samples) == pytest.approx(dnsmos.run(samples, 16000)["ovrl_mos"], abs=1e-4)


@pytest.mark.parametrize(("rate", "seconds"), [(48000, 3), (16000, 0.1)])
def test_a_full_scale_tone_has_the_standards_loudness(rate, seconds):
    tone = np.sin(2 * np.pi * 1000 * np.arange(round(rate * seconds)) / rate).astype(np.float32)
    assert signal.integrated_loudness(tone, rate) == pytest.approx(-3.01, abs=0.1)


@pytest.mark.parametrize("decibels", [5, 20, 35])
def test_the_ratio_of_added_noise_is_found(speech, decibels):
    speech = np.pad(speech, 16000)
    noise = corpora.noise(len(speech), level=speech.std() * 10 ** (-decibels / 20))
    assert signal.signal_to_noise(np.pad(speech + noise, 32000), 16000) == pytest.approx(decibels, abs=1.5)


def test_clipping_and_a_narrow_band_show_at_any_gain(speech):
    clipped = speech.clip(-(top := np.quantile(np.abs(speech), 0.95)), top)
    assert signal.clipped_share(speech, 16000) < 0.001
    assert signal.clipped_share(clipped / 3, 16000) == pytest.approx(0.05, abs=0.01)
    narrow = soxr.resample(soxr.resample(speech, 16000, 8000), 8000, 48000)
    assert 3600 < signal.highest_frequency(narrow / 10, 48000) < 4100 < 6000 < signal.highest_frequency(speech, 16000)


@pytest.mark.parametrize("samples", [np.zeros(16000, np.float32), corpora.noise(30), np.ones(500, np.float32)])
def test_silence_and_scraps_get_numbers(samples):
    measures = signal.signal_to_noise, signal.integrated_loudness, signal.clipped_share, signal.highest_frequency
    assert np.isfinite([measure(samples, 16000) for measure in measures]).all()
