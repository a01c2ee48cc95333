"""Reading and checking HuBERT folders."""

import numpy as np
import pytest
import soundfile
import torch
from msgspec.structs import replace

from khumbu.errors import UserError
from khumbu.exports.hubert_audio import spans
from khumbu.features.mfcc import Mfcc
from khumbu.hubert_data.checking import Check
from khumbu.hubert_data.folder import HubertDir
from khumbu.pretrain.cqt import cqt
from khumbu.pretrain.dataset import HubertDataset, augmented
from khumbu.pretrain.experiment import labels_at_frames
from khumbu.pretrain.options import DataOptions
from khumbu.quantizer.codebooks import k_means, nearest
from khumbu.recipe.configuring import read_command_line
from khumbu.training.ctc import span_mask
from support import corpora, hubert

NOWHERE = DataOptions(data="", labels=())


@pytest.mark.parametrize(("stored", "asked"), [(24000, 24000), (16000, 16000), (44100, 24000)])
def test_crops_keep_audio_and_labels_aligned_at_50_and_75_hz(stored, asked, tmp_path):
    rng, seen = np.random.default_rng(0), set()
    plain = hubert.clock_folder(tmp_path, rng.uniform(0.3, 6, 12), (50, 75), stored)
    for _ in range(40):
        flags = {name: bool(rng.integers(2)) for name in ("pad_audio", "store_labels", "numpy_memmap_label")}
        data = HubertDataset(replace(plain, sample_rate=asked, min_sample_size=asked, **flags), "train")
        rows = rng.choice(data.kept, 3)
        crops = data.crops(rows, int(rng.integers(asked // 2, 5 * asked)), rng)
        assert data.label_rates == [50, 75] and 0 < len(data.kept) < 12
        for clip, length in enumerate(crops.lengths):
            assert not crops.audio[clip, length:].any()
            for rate, labels in zip((50, 75), crops.labels, strict=True):
                own = labels[clip][labels[clip] != 1] - 4
                assert abs(len(own) - length * rate / asked) <= 1
                heard = 16 * crops.audio[clip, 3000] - 3000 / asked
                np.testing.assert_allclose(own, heard * rate + np.arange(len(own)), atol=0.02)
                at_frames = labels_at_frames(labels, frames := length // 320 - 2, rate / asked)[clip] - 4
                middles = (heard + (320 * np.arange(frames) + 200) / asked) * rate
                assert np.abs(at_frames + 0.5 - middles).max() <= 0.52
        seen.update(crops.starts.tolist())
    assert len(seen) > 20


def test_filters_padding_channels_normalising_and_sequences(tmp_path):
    options = hubert.clock_folder(tmp_path, [0.5, 2, 9, 3], [75])
    soundfile.write(tmp_path / "3.wav", stereo := corpora.noise(144000).reshape(-1, 2), 24000, "FLOAT")
    hubert.write_labels(tmp_path, "train", "ltr", [np.arange(n) for n in (2, 3, 4, 5)])
    options = replace(options, min_sample_size=24000, max_keep_size=100_000, random_crop=False)
    data = HubertDataset(replace(options, normalize=True), "train")
    crops = data.crops(data.kept, None, np.random.default_rng(0))
    assert data.kept.tolist() == [1, 3] and crops.audio.shape == (2, 48000) and not crops.starts.any()
    expected = torch.nn.functional.layer_norm(torch.tensor(stereo.mean(1)), (72000,))[:48000]
    np.testing.assert_allclose(crops.audio[1], expected, atol=1e-4)
    assert HubertDataset(replace(options, enable_padding=True), "train").crops([1, 3], 60000).lengths.tolist() == [
        48000,
        60000,
    ]
    both = replace(options, labels=("ltr", "at75"))
    crops = HubertDataset(both, "train").crops([1, 3], 1000)
    assert crops.lengths.tolist() == [48000, 72000] and crops.labels[0].tolist() == [[4, 5, 6, 1, 1], [4, 5, 6, 7, 8]]
    assert len(HubertDataset(replace(both, single_target=True), "train").labels) == 1
    (tmp_path / "3.wav").write_bytes(b"no audio")
    with pytest.raises(UserError, match=r"train.tsv:5: .*3.wav: not readable"):
        data.crops([3])


def test_the_crop_schedule_and_the_order_of_shards():
    growing = replace(NOWHERE, dynamic_crops=(1, 2, 5), dynamic_crops_epoches=(1, 10, 20))
    assert [growing.crop_at(epoch) for epoch in (1, 9, 10, 15, 20, 99)] == [16000, 16000, 32000, 32000, 80000, 80000]
    sharded = replace(NOWHERE, sharding_data=6)
    in_order = [replace(sharded, load_random_data_shard=False).split_at(epoch) for epoch in range(1, 8)]
    first, second = ([sharded.split_at(epoch) for epoch in range(start, start + 6)] for start in (1, 7))
    assert in_order == [f"train_{n % 6}_6" for n in range(7)]
    assert (
        sorted(first) == sorted(second) == in_order[:6] and len({tuple(first), tuple(second), tuple(in_order[:6])}) == 3
    )
    assert replace(sharded, do_valid_set_test=True).split_at(3) == "valid"
    with pytest.raises(UserError, match="must start at 1"):
        replace(growing, dynamic_crops_epoches=(2, 10, 20))


def test_lists_are_read_in_merts_form_and_never_evaluated():
    given = ["--augmentation-effects", "['mute', \"polarity\"]", "--augmentation-probs", "[0.5, 0.5]"]
    assert list(read_command_line(given).values()) == [("mute", "polarity"), (0.5, 0.5)]
    with pytest.raises(UserError, match="expected a number"):
        read_command_line(["--dynamic-crops", "[1+len('a')]"])


@pytest.mark.parametrize("effect", ["inbatch_noise_augment", "mute", "gaussian_noise", "polarity"])
def test_an_effect_strikes_with_its_chance_and_never_the_padding(effect):
    rng, lengths = np.random.default_rng(0), np.tile([60, 100], 500)
    clean = np.where(np.arange(100) < lengths[:, None], 1, 0).astype(np.float32)
    spans_of = {"inbatch_noise_augment_len_range": (10, 20), "inbatch_noise_augment_number_range": (1, 2)}
    options = replace(
        NOWHERE, augmentation_effects=(effect,), augmentation_probs=(0.2,), inbatch_noise_augment_volume=0.5, **spans_of
    )
    changed = (audio := augmented(clean, lengths, options, rng)) != clean
    assert 150 < changed.any(1).sum() < 250 and not changed[clean == 0].any()
    if effect == "gaussian_noise":
        assert 0.01 < (audio[changed] - 1).std() < 0.32
    else:
        assert set(audio[changed]) == {{"mute": 0, "polarity": -1}.get(effect, 1.5)}
        assert set(changed.sum(1)) == {0, *((60, 100) if effect == "polarity" else range(10, 20))}


def test_the_cqt_is_of_the_clean_audio(tmp_path):
    options = replace(hubert.clock_folder(tmp_path, [1, 1], [75]), cqt_loss_bin_dataloader=84)
    noisy = replace(options, augmentation_effects=("gaussian_noise",), augmentation_probs=(1.0,))
    clean, struck = (
        HubertDataset(each, "train").crops([0, 1], None, np.random.default_rng(0)) for each in (options, noisy)
    )
    assert (clean.audio != struck.audio).mean() > 0.9 and np.array_equal(clean.cqt, struck.cqt)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("rate", "bins"), [(16000, 84), (24000, 336), (44100, 84)])
def test_the_cqt_equals_nnaudios(rate, bins, spoken_corpus):
    from nnAudio.features import CQT

    audio = corpora.speech(spoken_corpus, rate, 2.02)[: 2 * rate + 2].reshape(2, -1)
    reference = CQT(rate, 320, 32.7, n_bins=bins, bins_per_octave=bins // 7, pad_mode="constant", verbose=False)
    expected, ours = reference(torch.tensor(audio)).mT.numpy(), cqt(audio, rate, bins)
    assert ours.shape == expected.shape and np.linalg.norm(ours - expected) < 0.002 * np.linalg.norm(expected)


def test_masks_cover_their_share_in_spans():
    mask = span_mask(np.array([1, 300] * 100), 300, 0.8, 5, np.random.default_rng(0))
    assert mask[::2].sum() == mask[::2, 0].sum() == 100 and 0.55 < mask[1::2].mean() < 0.61  # 1 - (1 - 0.16) ** 5


def test_windows_tile_their_cut():
    for length in np.random.default_rng(0).integers(1, 2000, 200).tolist():
        firsts, lengths = np.array(spans(length, 100, 3)).T
        assert (firsts + lengths).tolist() == [*firsts[1:], length] and not (firsts % 100).any()
        assert lengths.tolist() == [length] if length <= 600 else 100 <= lengths.min() <= lengths.max() < 400


def test_mfccs_equal_lhotses_and_k_means_finds_clusters(spoken_corpus):
    import lhotse

    samples, rng = (
        corpora.speech(spoken_corpus, 16000, 7) + corpora.noise(112000, level=0.003),
        np.random.default_rng(0),
    )
    ours = Mfcc()(samples)
    np.testing.assert_allclose(ours[:, :13], lhotse.Mfcc().extract(samples, 16000), atol=0.01)
    np.testing.assert_allclose(
        ours[2:-2, 13:], (2 * (ours[4:] - ours[:-4]) + ours[3:-1] - ours[1:-3])[:, :26] / 10, atol=1e-3
    )
    truth = rng.integers(8, size=4000)
    frames = (50 * np.eye(8)[truth] + rng.normal(size=(4000, 8))).astype("f")
    assert len(set(zip(truth, found := nearest(frames, k_means(frames, 8, 0)), strict=True))) == len(set(found)) == 8


def _lines(change):
    return lambda data: b"".join(change(data.splitlines(keepends=True)))


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("train.at75", _lines(lambda lines: lines[:-1]), "has 2 rows, and"),
        ("train.at75", _lines(lambda lines: [lines[1], lines[0], lines[2]]), "Are the rows in the tsv's order"),
        ("train.at75", lambda data: data.replace(b" 7 ", b" 1024 "), "'1024' is not in the dictionary"),
        ("train.at75", lambda data: data.replace(b" 7 ", b" 8 "), "has other labels"),
        ("train.at75", lambda data: b"\xef\xbb\xbf" + data, "byte order mark"),
        ("train.tsv", lambda data: data.decode().encode("utf-16"), "UTF-16"),
        ("train.tsv", lambda data: data.replace(b"\t24000", b"\t16000"), "has 24000 samples, not 16000"),
        ("train.tsv", lambda data: data.replace(b"\t", b" "), "train.tsv:2: expected a path, a tab"),
        ("train.tsv", _lines(lambda lines: lines[1:]), "expected the audio's folder"),
        ("train.tsv", lambda data: data.replace(b"1.wav", b"gone.wav"), "gone.wav: No such file"),
        ("train.at75.npy", lambda data: data.replace(b"\4\0\5\0", b"\0\0\1\0"), "stored as k + 4"),
        ("train.at75.npy", lambda data: data[:-10], "not an array"),
        ("dict.at75.txt", lambda data: data + b"5 1\n", "twice"),
        ("dict.at75.txt", None, "dict.at75.txt is missing"),
        ("train_1_2.tsv", None, "train_1_2.tsv is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_checker_names_each_fault(file, damage, message, tmp_path):
    hubert.clock_folder(tmp_path, [1, 2, 3], [75], splits=("train", "train_0_2", "train_1_2"))
    folder, path = HubertDir(tmp_path), tmp_path / file
    assert not Check(folder, folder).faults and "--label-rate" in Check(folder, folder, rate=50).faults[0]
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert message in "\n".join(Check(folder, folder).faults)
