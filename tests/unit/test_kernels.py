"""The compiled kernels against torch, numpy and lilcom, on seeded shapes of every remainder."""

import lilcom
import numpy as np
import pytest
import scipy.linalg
import torch

from khumbu import hardware
from khumbu.features.fbank import Fbank
from khumbu.models.device import Device
from khumbu.models.products import Products
from khumbu.storage.lilcom_format import compress
from support import corpora

tuned = pytest.mark.skipif(not hardware.runs_tuned_code(), reason="this processor runs the plain torch forms")


@tuned
def test_products_equal_numpys_and_a_row_does_not_depend_on_the_others():
    from khumbu.kernels.matrix import Matrix

    rng = np.random.default_rng(0)
    for _ in range(60):
        rows, inputs, outputs = (int(rng.integers(1, most)) for most in (400, 1800, 150))
        x, weights, bias = (rng.normal(size=size).astype("f") for size in ((rows, inputs), (inputs, outputs), outputs))
        matrix, expected = Matrix(weights, bias), x.astype(float) @ weights
        np.testing.assert_allclose(y := matrix(x), expected + bias, atol=1e-3)
        np.testing.assert_array_equal(matrix(x[-1:]), y[-1:])
        np.testing.assert_allclose(matrix(x, onto=np.ones_like(y)), expected + 1, atol=1e-3)

        x, weights = (rng.integers(-900, 900, (count, 2 * inputs), np.int16) for count in (rows, outputs))
        np.testing.assert_array_equal(Matrix(weights.view("i4").T)(x.view("i4")), x.astype(float) @ weights.T)


@tuned
def test_rounded_products_keep_twelve_bits_at_any_scale_and_never_overflow():
    from khumbu.kernels.rounded import RoundedMatrix

    rng = np.random.default_rng(0)
    for _ in range(20):
        rows, inputs, outputs = (int(rng.integers(4, most)) for most in (200, 160, 8))
        x = (rng.normal(size=(rows, 32 * inputs)) * 10 ** rng.uniform(-6, 6, (rows, 1))).astype("f")
        weights = rng.normal(size=(32 * inputs, 32 * outputs)) * 10 ** rng.uniform(-4, 4, 32 * outputs)
        x[0], x[1], x[2, 1:] = 0, weights[:, 0], 0  # no sum, the largest sum, and the largest value
        matrix, expected = RoundedMatrix(weights.astype("f")), x.astype(float) @ weights
        lengths = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(weights, axis=0))
        y = matrix(x)
        assert (np.abs(y - expected) <= 1e-4 * lengths).all()
        np.testing.assert_array_equal(matrix(x[-1:]), y[-1:])
        assert (np.abs(matrix(x, onto=y.copy()) - 2 * y) <= 1e-6 * lengths).all()


@tuned
def test_int8_products_survive_huge_channels_and_are_the_same_with_and_without_vnni(monkeypatch):
    """Without the hardware, torch multiplies int8 in a plain loop."""
    from khumbu.kernels import rounded

    rng = np.random.default_rng(0)
    for _ in range(10):
        rows, inputs, outputs = (int(rng.integers(2, most)) for most in (60, 8, 5))
        inputs += 2
        x = (rng.normal(1, 1, (rows, 64 * inputs)) * 10 ** rng.uniform(-6, 6, (rows, 1))).astype("f")
        weights, bias = rng.normal(size=(64 * inputs, 32 * outputs)).astype("f"), np.zeros(32 * outputs, "f")
        x[0], x[1:, 5] = 0, 100 * x[1:].std(1)
        results = []
        for has_vnni in (False, True):
            monkeypatch.setattr(rounded, "cpu_has_vnni", lambda has_vnni=has_vnni: has_vnni)
            results.append((matrix := rounded.RotatedMatrix(weights, bias))(x))
            np.testing.assert_array_equal(matrix(x[-1:]), results[-1][-1:])
        np.testing.assert_array_equal(*results)
        steps = np.abs(x).max(1, keepdims=True) / 127 + 1e-30
        plain, rotated = (
            np.square((each - x @ weights) / steps)[1:].mean()
            for each in (np.rint(x / steps) * steps @ weights, results[0])
        )
        assert rotated < plain / 5 and np.abs(results[0][0]).max() == 0


@tuned
def test_sums_of_bytes_are_exact_even_where_a_row_is_a_column_of_the_weights(monkeypatch):
    """That is the longest sum there can be. Rows with few values, or equal ones, come nearest to saturating."""
    from khumbu.kernels import rounded

    rng = np.random.default_rng(1)
    unrotated = scipy.linalg.block_diag(*[scipy.linalg.hadamard(64) * rounded._SIGNS] * 3)
    shapes = [rng.normal(size=(32, 192)), rng.choice([-1.0, 1], (32, 192)), np.ones((32, 192)), np.eye(32, 192)]
    shapes += [rng.normal(size=(32, 192)) * (rng.random((32, 192)) < 0.1), np.repeat(np.eye(32, 96), 2, 1)]
    columns = (np.concatenate(shapes) @ unrotated).astype("f")
    x, results = np.r_[columns, -columns], []
    for has_vnni in (False, True):
        monkeypatch.setattr(rounded, "cpu_has_vnni", lambda has_vnni=has_vnni: has_vnni)
        results.append(rounded.RotatedMatrix(columns.T)(x))
    np.testing.assert_array_equal(*results)
    lengths = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(columns, axis=1))
    assert (np.abs(results[0] - x @ columns.T) <= 0.03 * lengths).all()


@tuned
@pytest.mark.parametrize(("width", "stride"), [(3, 1), (4, 2), (3, 2), (10, 5), (2, 2), (7, 1), (5, 2), (5, 3)])
@pytest.mark.parametrize("channels", [(64, 48), (3, 5)])
def test_convolutions_equal_torchs(width, stride, channels):
    from khumbu.kernels.convolution import Convolution

    rng = np.random.default_rng(0)
    kernel, bias = rng.normal(size=(*channels[::-1], width)).astype("f"), rng.normal(size=channels[1]).astype("f")
    convolution = Convolution(kernel, bias, stride)
    for length in [*range(width, width + 6 * stride), 301]:
        # What lies after the input must never be read.
        x = np.concatenate([rng.normal(size=(length, channels[0])), np.full((9, channels[0]), np.nan)]).astype("f")
        expected = torch.conv1d(*map(torch.tensor, (x[:length].T, kernel, bias)), stride=stride).T
        np.testing.assert_allclose(convolution(x[:length]), expected, atol=5e-4)


@tuned
def test_activations_are_right_to_float32():
    from khumbu.kernels.activations import elu, gelu, lstm_step

    x = np.concatenate([np.geomspace(1e-20, 1e20, 2000), np.linspace(0, 30, 2002)]).astype("f")
    x = np.random.default_rng(0).permutation(np.concatenate([x, -x]))
    elu(x, out := np.empty_like(x))
    np.testing.assert_allclose(out, torch.nn.functional.elu(torch.tensor(x).double()), rtol=1e-6)

    gelu(out := x.copy())
    np.testing.assert_allclose(out, torch.nn.functional.gelu(torch.tensor(x).double()), rtol=2e-7, atol=2e-7)
    gelu(out := np.full(40, np.nan, "f"))
    assert np.isnan(out).all()

    cells, hidden = np.full((3, 667), 0.5, "f"), np.empty((3, 667), "f")
    lstm_step(x.reshape(3, -1), cells, hidden)
    entry, keep, candidate, leave = torch.tensor(x).double().view(3, 4, -1).unbind(1)
    expected = keep.sigmoid() * 0.5 + entry.sigmoid() * candidate.tanh()
    np.testing.assert_allclose(cells, expected, atol=5e-7)
    np.testing.assert_allclose(hidden, leave.sigmoid() * expected.tanh(), atol=5e-7)


@tuned
@pytest.mark.parametrize(("frames", "width"), [(1, 8), (63, 64), (145, 80), (320, 64)])
def test_attention_equals_torchs(frames, width):
    from khumbu.kernels.attention import attend

    operands = 3 * torch.randn(3, 2, frames, width, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.scaled_dot_product_attention(*operands.double())
    np.testing.assert_allclose(attend(*operands.numpy()), expected, atol=1e-4)


@tuned
@pytest.mark.parametrize(("queries", "keys", "width"), [(1, 1, 32), (145, 1500, 64), (130, 130, 96)])
def test_attention_in_integers_is_close_to_torchs(queries, keys, width):
    from khumbu.kernels.attention import attend_in_integers

    query, key, value = 1.5 * torch.randn(3, 2, keys, width, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.scaled_dot_product_attention(query[:, :queries], key, value).numpy()
    found = attend_in_integers(query[:, :queries].numpy(), key.numpy(), value.numpy())
    assert np.square(found - expected).mean() < 1e-6 * expected.var()


@pytest.mark.parametrize("taps", [16, 65, 128])
def test_the_grouped_convolution_equals_torchs_for_each_clip_alone(taps):
    torch.manual_seed(taps)
    kernel, bias = torch.randn(24, 6, taps) / taps**0.5, torch.randn(24)
    clips = [torch.randn(frames, 24) for frames in (1, 64, 128, 129, 130, 700)]
    conv = Products(Device.cpu()).grouped_conv(kernel, bias, 4)
    for clip, result in zip(clips, conv(clips), strict=True):
        expected = torch.conv1d(clip.T.double(), kernel.double(), bias.double(), padding=taps // 2, groups=4)
        np.testing.assert_allclose(result, expected.T[: len(clip)], atol=2e-5)
        assert torch.equal(result, conv([clip])[0])


def test_lilcom_reads_exactly_the_rounded_values():
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = rng.integers(1, 60, 2)
        frames = rng.normal(size=shape) * 10 ** rng.uniform(-3, 4.3, shape if rng.random() < 0.5 else ())
        frames = frames.astype("f")[np.sort(rng.integers(0, shape[0], shape[0]))]  # repeats make runs of zeros
        np.testing.assert_array_equal(lilcom.decompress(compress(frames)), np.rint(32 * frames) / 32)
    for frames in (np.zeros((70_000, 80), "f"), np.array([[262_000, -262_000], [-262_000, 262_000]], "f")):
        np.testing.assert_array_equal(lilcom.decompress(compress(frames)), frames)


def test_features_take_no_more_room_than_with_lilcoms_encoder(spoken_corpus):
    features = Fbank()(corpora.speech(spoken_corpus, 16000, 5))
    assert len(compress(features)) <= len(lilcom.compress(features.copy(), tick_power=-5))


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e9])
def test_values_that_lilcom_cannot_hold_are_refused(value):
    with pytest.raises(ValueError, match="finite"):
        compress(np.array([[0, value]], "f"))
