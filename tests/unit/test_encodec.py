from importlib.util import find_spec

import numpy as np
import pytest
import torch
import transformers

from khumbu.codecs.decoder import EncodecDecoder
from khumbu.codecs.encodec import Encodec
from khumbu.codecs.package import PackageEncodec
from khumbu.errors import UserError
from khumbu.models.device import Device
from support import corpora, models

both_forms = pytest.mark.parametrize("device", [Device.cpu(), Device()], ids=["tuned", "torch"])


@pytest.fixture(scope="module")
def speech(spoken_corpus):
    return corpora.speech(spoken_corpus, 24000, 60)


def agreement(ours, reference):
    return (ours == reference[: len(ours)]).mean()


def test_the_full_size_model_equals_transformers(speech, tmp_path):
    folder = models.save_encodec(tmp_path, speech[: 8 * 24000])
    clip = speech[20 * 24000 : 26 * 24000 + 201]
    codes = Encodec(folder)(clip)
    assert codes.shape == (451, 8) and codes.dtype == np.int64
    assert agreement(codes, models.encodec_codes(folder, clip)) >= 0.995
    assert all(len(np.unique(column)) > 20 for column in codes.T)
    assert agreement(Encodec(folder, device=Device()).batch([speech[:9000], clip])[1], codes) >= 0.995
    if find_spec("encodec"):
        assert agreement(PackageEncodec(folder)(clip), codes) >= 0.995


def test_a_minute_in_pieces_equals_a_single_pass(tiny_encodec, speech):
    codes = np.concatenate(list(Encodec(tiny_encodec).stream(np.array_split(speech, 11))))
    assert codes.shape == (4500, 8) and len(np.unique(codes)) > 500
    assert agreement(codes, models.encodec_codes(tiny_encodec, speech)) >= 0.995


@both_forms
def test_last_frames_and_very_short_clips_equal_transformers(tiny_encodec, speech, device):
    lengths = [
        320,
        321,
        500,
        1900,
        2241,
        9600,
        9601,
        9799,
        48001,
        48161,
        *np.random.default_rng(0).integers(600, 30000, 10),
    ]
    codec = Encodec(tiny_encodec, device=device)
    clips = [speech[5000 : 5000 + length] for length in lengths]
    ours = codec.batch(clips)
    assert [len(codes) for codes in ours] == [(length + 160) // 320 for length in lengths]
    last = [
        codes[-1] == models.encodec_codes(tiny_encodec, clip)[len(codes) - 1]
        for codes, clip in zip(ours, clips, strict=True)
    ]
    assert np.mean(last) >= 0.98


@both_forms
def test_a_clip_does_not_depend_on_its_batch(tiny_encodec, speech, device):
    codec = Encodec(tiny_encodec, device=device)
    clips = [0.05 * speech[:24000], speech[: 5 * 24000], speech[7777:70000], speech[100:48101]]
    for together, clip in zip(codec.batch(clips), clips, strict=True):
        alone = codec(clip)
        assert together.shape == alone.shape and agreement(together, alone) >= (1 if device.tuned else 0.995)


def test_bandwidths(speech, tmp_path):
    folder = models.save_encodec(tmp_path, speech[: 20 * 24000], num_filters=8)
    clip = speech[-48000:]
    for bandwidth, codebooks in [(1.5, 2), (3.0, 4), (12.0, 16), (24.0, 32)]:
        codes = Encodec(folder, bandwidth)(clip)
        assert codes.shape == (150, codebooks)
        assert agreement(codes, models.encodec_codes(folder, clip, bandwidth)) >= 0.995


def test_dilations_and_plain_shortcuts(speech, tmp_path):
    config = {"num_filters": 4, "hidden_size": 16, "num_residual_layers": 2, "use_conv_shortcut": False}
    folder = models.save_encodec(tmp_path, speech[:96000], **config)
    assert agreement(Encodec(folder)(speech[:70001]), models.encodec_codes(folder, speech[:70001])) >= 0.995


@pytest.mark.parametrize(("config", "message"), [({}, "all zero"), ({"use_causal_conv": False}, "use_causal_conv")])
def test_unusable_models_are_refused(tmp_path, config, message):
    transformers.EncodecModel(transformers.EncodecConfig(num_filters=4, hidden_size=16, **config)).save_pretrained(
        tmp_path
    )
    with pytest.raises(UserError, match=message):
        Encodec(tmp_path)


def test_an_original_checkpoint_gives_the_encodec_packages_codes_and_audio(speech, tmp_path):
    if not find_spec("encodec"):
        pytest.skip("the encodec package is not installed")
    model = models.save_original_encodec(path := tmp_path / "encodec_24khz.th", speech[: 4 * 24000])
    clip = speech[-2 * 24000 :]
    for bandwidth in (1.5, 24.0):
        model.set_target_bandwidth(bandwidth)
        with torch.no_grad():
            frames = model.encode(torch.tensor(clip)[None, None])
        expected = frames[0][0][0].T.numpy()
        assert agreement(Encodec(path, bandwidth)(clip), expected) >= 0.995 and len(np.unique(expected)) > 50
    np.testing.assert_array_equal(PackageEncodec(path, 24.0)(clip), expected)
    with torch.no_grad():
        np.testing.assert_allclose(next(EncodecDecoder(path)(expected)), model.decode(frames)[0, 0], atol=1e-4)


def test_a_checkpoint_that_would_run_code_is_refused(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    for name, contents, message in (("a", {"x": Trap()}, "more than tensors"), ("b", {"x": torch.ones(1)}, "mono")):
        torch.save(contents, tmp_path / f"{name}.th")
        with pytest.raises(UserError, match=message):
            Encodec(tmp_path / f"{name}.th")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("frames", [1, 5, 1600])
def test_decoding_in_pieces_equals_transformers(tiny_encodec, frames):
    codes = np.random.default_rng(0).integers(1024, size=(frames, 4))
    with torch.no_grad():
        model = transformers.EncodecModel.from_pretrained(tiny_encodec)
        expected = model.decode(torch.tensor(codes.T)[None, None], [None]).audio_values[0, 0]
    np.testing.assert_allclose(np.concatenate(list(EncodecDecoder(tiny_encodec)(codes))), expected, atol=1e-5)
