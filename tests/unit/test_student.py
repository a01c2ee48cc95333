"""The models, their loss, and their ONNX form."""

import lhotse
import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from khumbu.asr import augmentation, runtime
from khumbu.asr.architecture import Architecture
from khumbu.asr.distillation import NO_INDEX, CentresHead, CodebookHead, target_centres
from khumbu.asr.experiment import StudentObjective, aligned_indexes
from khumbu.asr.layers import NormalisedLayer
from khumbu.asr.model import DeepSpeech2
from khumbu.asr.onnx_graph import state_shape, to_onnx
from khumbu.quantizer.model import Quantizer
from support import corpora, students

SHAPES = ["offline narrow lstm", "offline narrow gru", "offline wide rnn", "offline wide gru"]
ONLINE = ["online narrow lstm", "online narrow gru"]


@pytest.mark.parametrize("shape", SHAPES + ONLINE)
def test_padding_changes_nothing(shape):
    model, lengths = students.model(shape), torch.tensor([61, 7, 30, 47])
    features = torch.randn(4, 61, students.BINS)
    together = model(features, lengths)
    for row, length in enumerate(lengths):
        alone = model(features[row : row + 1, :length], lengths[row : row + 1]).log_probs[0]
        assert len(alone) == together.lengths[row]
        torch.testing.assert_close(together.log_probs[row, : len(alone)], alone, atol=2e-5, rtol=0)


def test_padding_does_not_reach_batch_norms_statistics():
    model, lengths = students.model("offline wide gru").train(), torch.tensor([30, 20])
    features = torch.randn(2, 60, students.BINS)
    short, long = (model(features[:, :frames], lengths).log_probs[:, :7] for frames in (30, 60))
    torch.testing.assert_close(short, long, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", ONLINE)
@pytest.mark.parametrize("chunk", [1, 8])
def test_chunks_give_a_single_pass(shape, chunk):
    model, features = students.model(shape), torch.randn(1, 103, students.BINS)
    session = onnxruntime.InferenceSession(to_onnx(model, students.BINS).SerializeToString())
    state, exported_state, pieces, exported = None, np.zeros(state_shape(model), np.float32), [], []
    for first in range(0, 103 - 6, 4 * chunk):
        part = features[:, first : first + 4 * chunk + 3]
        log_probs, _, _, state = model(part, torch.tensor([part.shape[1]]), state)
        from_onnx, exported_state = session.run(None, {"features": part.numpy(), "state": exported_state})
        pieces.append(log_probs)
        exported.append(torch.tensor(from_onnx))
    for each in (pieces, exported):
        torch.testing.assert_close(torch.cat(each, 1), model(features, torch.tensor([103]))[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_onnx_model_agrees_at_any_length(shape):
    model = students.model(shape)
    onnx.checker.check_model(graph := to_onnx(model, students.BINS), full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for frames in (7, 8, 50, 401):
        features = 30 * torch.randn(2, frames, students.BINS)  # loud enough to reach the ReLUs' cap
        expected = model(features, torch.tensor([frames] * 2)).log_probs
        np.testing.assert_allclose(session.run(None, {"features": features.numpy()})[0], expected, atol=2e-3)


def test_the_published_models_size_and_frames():
    with torch.device("meta"):
        model = DeepSpeech2(shape := Architecture("offline", "wide", "rnn", 2048, 3), 161, 29)
    assert round(sum(each.numel() for each in model.parameters()) / 2**20) == 43
    online = Architecture("online", "narrow", "lstm", 1024, 4)
    for frames in range(7, 40):
        assert shape.output_frames(frames) == (frames - 1) // 3 + 1
        assert online.output_frames(frames) == ((frames - 1) // 2 - 1) // 2


def test_the_folded_batch_norm_equals_torchs():
    torch.manual_seed(0)
    layer, x = NormalisedLayer(5, 4, "gru"), torch.randn(40, 5) + 3
    ours = torch.nn.functional.linear(x, *layer.input_weights(x))
    theirs = torch.nn.BatchNorm1d(24)(layer.projection(x))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    gradients = (torch.autograd.grad(y.sin().sum(), layer.projection.weight)[0] for y in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_a_text_that_cannot_fit_counts_for_nothing_and_gives_no_nan():
    objective = StudentObjective(students.model("offline narrow lstm").requires_grad_())
    hello = [3, 4, 5, 5, 6]
    loss = objective(students.batch([4 * 5 + 3, 4 * 6 + 3], [hello, hello]))["loss"]
    loss.sum.backward()
    assert loss.size == 1 and 0 < loss.sum < 100 and all(p.grad.isfinite().all() for p in objective.parameters())


@pytest.mark.parametrize("front", ["narrow", "wide"])
@pytest.mark.parametrize("teacher_rate", [12.5, 25, 50, 75])
def test_indexes_stay_aligned_at_any_rate_and_under_stretching(front, teacher_rate):
    """Every feature and every index holds its own time."""
    shape, rng = Architecture("offline", front, "lstm", 4, 1), np.random.default_rng(0)
    times = ((np.arange(int(6 * teacher_rate)) + 0.625) / teacher_rate * 1000).round()[:, None]
    for _ in range(20):
        start, frames = rng.integers(100) / 100, int(rng.integers(400, 490))
        features = augmentation.stretched(1000 * (start + (np.arange(450)[:, None] + 0.5) / 100), frames)
        chosen = aligned_indexes(times, 1 / teacher_rate, shape, frames, start, 450 / frames)[3:]
        centres = features[shape.first_centre :: shape.stride, 0][3 : 3 + len(chosen)]
        assert chosen.shape == (shape.output_frames(frames) - 3, np.ceil(teacher_rate * shape.stride / 100))
        assert np.abs(chosen.mean(1) - centres).max() <= 500 / teacher_rate + 1.5


def test_a_joint_head_sees_only_the_earlier_indexes():
    torch.manual_seed(0)
    head, frames, indexes = CodebookHead(6, 4, joint=True), torch.randn(3, 6), torch.randint(255, (3, 4))
    torch.nn.init.normal_(head.output)
    moved = (head.logits(frames, indexes) - head.logits(frames, indexes + torch.tensor([0, 1, 0, 0]))).abs().sum((0, 2))
    assert (moved > 0).tolist() == [False, False, True, True]
    indexes[0] = -100
    assert head(frames, indexes).size == 8


@pytest.mark.parametrize(("books", "dimensions"), [(1, 12), (4, 40), (2, 300)])
def test_the_target_is_the_decoded_frame_half_whitened(books, dimensions):
    rng = np.random.default_rng(books)
    centres = (5 + rng.normal(size=(books, 256, dimensions)) * np.geomspace(9, 0.1, dimensions)).astype("f")
    codes = rng.integers(256, size=(20_000, books))
    frames, targets = (Quantizer(each).decode(codes).astype("d") for each in (centres, target_centres(centres)))
    assert targets.shape[1] == min(dimensions, 256) and np.square(targets).mean() == pytest.approx(1, abs=0.03)
    centred = np.c_[frames, np.ones(len(frames))]
    np.testing.assert_allclose(centred @ np.linalg.lstsq(centred, targets)[0], targets, atol=0.01)
    spreads = np.sqrt(np.linalg.eigvalsh(np.cov(frames.T))[::-1][: targets.shape[1]])
    assert np.ptp(np.log(targets.var(0) / spreads)) < 0.2


def test_the_centres_head_scores_each_teacher_frame_that_is_there():
    rng = np.random.default_rng(0)
    centres, codes = target_centres(rng.normal(size=(4, 256, 10))), rng.integers(256, size=(2000, 2, 4))
    meant = torch.tensor(Quantizer(centres).decode(codes.reshape(-1, 4))).view(2000, 20)
    head, indexes = CentresHead(20, 2, centres), torch.tensor(codes).flatten(1)
    head.norm = head.output = torch.nn.Identity()
    indexes[:500, 4:], meant[:500, 10:] = NO_INDEX, 99
    right, blind = head(meant, indexes), head(0 * meant, indexes)
    assert right.size == 3500 * 4 and right.sum < 1e-3
    assert float(blind.sum / blind.size) == pytest.approx(np.log(256), rel=0.03)


def test_noise_is_mixed_at_10_to_20_decibels():
    rng = np.random.default_rng(0)
    for _ in range(20):
        speech, noise = rng.normal(size=(50, 8)).astype("f"), rng.normal(5, size=(20, 8)).astype("f")
        added = np.exp(augmentation.mixed(speech, noise, rng)).sum() - np.exp(speech).sum()
        assert 9.99 < 10 * np.log10(np.exp(speech).sum() / added) < 20.01


@pytest.mark.parametrize("length", [16000, 16079, 16080, 1500])
def test_the_packed_fbank_equals_lhotses(length):
    samples = corpora.noise(length)
    np.testing.assert_allclose(runtime.fbank(samples, 80), lhotse.Fbank().extract(samples, 16000), atol=1e-3)


def test_the_spectrogram_equals_scipys_at_minus_20_decibels():
    from scipy.signal import spectrogram

    samples = corpora.noise(16000, level=0.003)
    scaled = samples * 0.1 / np.sqrt(np.mean(samples**2))
    expected = spectrogram(scaled, 16000, np.hanning(320), noverlap=160, detrend=False)[2].T
    np.testing.assert_allclose(runtime.spectrogram(samples), np.log(expected + 1e-14), atol=5e-3)
