import lhotse
import numpy as np
import pytest

from khumbu.features.fbank import Fbank, MelEnergies, mel_filters
from khumbu.models.device import Device
from support import corpora


@pytest.mark.parametrize("bins", [23, 40, 80, 128])
def test_equals_lhotse(spoken_corpus, bins):
    samples = corpora.speech(spoken_corpus, 16000, 20) + 0.02
    expected = lhotse.Fbank(lhotse.FbankConfig(num_filters=bins)).extract(samples, 16000)
    difference = np.abs(Fbank(bins)(samples) - expected)
    assert difference.max() < 0.02 and difference.mean() < 1e-4


def test_any_length_in_any_blocks_equals_lhotse():
    rng = np.random.default_rng(0)
    for length in [400, 401, 479, 480, 20000, 20079, 20080, (1 << 18) + 3, *rng.integers(400, 50000, 30)]:
        samples = corpora.noise(length, seed=length)
        blocks = np.split(samples, np.sort(rng.integers(0, length, 4)))
        features = np.concatenate(list(Fbank().stream(blocks)))
        assert len(features) == (length + 80) // 160
        np.testing.assert_array_equal(features, Fbank()(samples))
        np.testing.assert_allclose(features, lhotse.Fbank().extract(samples, 16000), atol=5e-3)


def test_a_filter_that_reaches_nyquists_frequency_reads_no_other_memory():
    samples, window = corpora.noise(16000), np.hamming(400).astype(np.float32)
    filters, huge = mel_filters(80, 20, 8000, 400, 16000), mel_filters(80, 20, 8000, 400, 16000)
    filters[-1, -1], huge[-1, -1] = 0, np.inf
    ours, expected = (
        MelEnergies(16000, 160, 0.97, window, each, Device("cpu", tuned=True)) for each in (huge, filters)
    )
    np.testing.assert_array_equal(ours(samples), expected(samples))


def test_digital_silence_equals_lhotse():
    silence = np.zeros(8000, np.float32)
    np.testing.assert_allclose(Fbank()(silence), lhotse.Fbank().extract(silence, 16000), atol=1e-5)


@pytest.mark.parametrize(("rate", "hop"), [(16000, 160), (24000, 320)])
def test_the_torch_form_equals_the_tuned_one_in_any_batch(spoken_corpus, rate, hop):
    speech, plain = corpora.speech(spoken_corpus, rate, 9), Fbank(80, rate, hop, Device())
    clips = [0.01 * speech[:rate], speech, speech[777 : 777 + plain.min_samples], speech[5000:60001]]
    for together, clip in zip(plain.batch(clips), clips, strict=True):
        np.testing.assert_array_equal(together, plain(clip))
        difference = np.abs(together - Fbank(80, rate, hop)(clip))
        assert difference.max() < 0.02 and difference.mean() < 1e-3
