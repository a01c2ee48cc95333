import itertools
from concurrent.futures import ThreadPoolExecutor

import h5py
import multi_quantization
import numpy as np
import pytest
import torch

from khumbu.errors import UserError
from khumbu.models.device import Device
from khumbu.quantizer.checkpoint import load_checkpoint, save_checkpoint
from khumbu.quantizer.classifier import fit_classifier
from khumbu.quantizer.fitting import split_frames
from khumbu.quantizer.frames import FrameReservoir
from khumbu.quantizer.model import Quantizer
from khumbu.quantizer.training import require_frames, train_centres

CPU = Device.cpu()


def make_frames(count, seed, dimensions=48):
    """Correlated, clustered and far from zero, as embeddings are."""
    world, rng = np.random.default_rng(99), np.random.default_rng(seed)
    mixing = world.normal(size=(dimensions, dimensions)) * np.geomspace(1, 0.1, dimensions)[:, None]
    clusters = world.normal(size=(40, dimensions))[rng.integers(0, 40, count)]
    return ((clusters + rng.normal(size=(count, dimensions))) @ mixing + 7).astype(np.float32)


def squared_error(frames, approximation):
    return float(np.square(frames - approximation).sum())


def train(frames, books, threads=2, device=CPU):
    with ThreadPoolExecutor(threads) as pool:
        centres, codes = train_centres(frames, books, 5, 0, device, pool)
        return centres, fit_classifier(frames, codes, centres, device, pool)


@pytest.mark.parametrize(
    ("count", "books", "dimensions"),
    [pytest.param(6000, 8, 768, marks=pytest.mark.long), (8000, 4, 384), (3000, 1, 48)],
)
def test_the_reference_loads_our_checkpoint_and_encodes_as_well(count, books, dimensions, tmp_path):
    centres, classifier = train(make_frames(count, 0, dimensions), books)
    identity = save_checkpoint(tmp_path / "q.pt", centres, classifier)
    reference = multi_quantization.Quantizer(dimensions, 256, books)
    reference.load_state_dict(torch.load(tmp_path / "q.pt", weights_only=True))
    assert reference.get_id() == identity

    held_out, ours = make_frames(400, 1, dimensions), Quantizer(centres)
    codes = ours.encode(held_out)
    with torch.no_grad():
        np.testing.assert_allclose(ours.decode(codes), reference.decode(torch.tensor(codes)).numpy(), atol=1e-4)
        theirs = reference.decode(reference.encode(torch.tensor(held_out))).numpy()
    assert squared_error(held_out, theirs) <= 1.02 * squared_error(held_out, ours.decode(codes))
    assert ours.relative_error(held_out) < 0.5  # the clusters alone hold half of the variance


@pytest.mark.parametrize("books", [1, 2, 8, 16])
def test_refinement_matches_the_reference_on_its_own_checkpoints(books, tmp_path):
    torch.manual_seed(books)
    reference = multi_quantization.Quantizer(48, 256, books)
    reference.centers_scale.data.fill_(0.07)
    reference.logits_scale.data.fill_(-0.03)
    torch.save(reference.state_dict(), tmp_path / "q.pt")
    frames = np.random.default_rng(0).normal(size=(300, 48)).astype(np.float32)
    ours = Quantizer(*load_checkpoint(tmp_path / "q.pt"))
    with torch.no_grad():
        theirs = reference.decode(reference.encode(torch.tensor(frames))).numpy()
        ours_decoded = reference.decode(torch.tensor(ours.encode(frames))).numpy()
    assert squared_error(frames, ours_decoded) <= 1.01 * squared_error(frames, theirs)


def test_no_single_change_improves_the_beams_codes():
    centres, _ = train(make_frames(3000, 0), 4)
    quantizer, frames = Quantizer(centres), make_frames(40, 1)
    codes = quantizer.encode(frames)
    residuals = frames - quantizer.decode(codes)
    for frame, book in itertools.product(range(40), range(4)):
        alternatives = np.square(residuals[frame] + centres[book, codes[frame, book]] - centres[book]).sum(1)
        assert alternatives.min() >= np.square(residuals[frame]).sum() - 1e-2


def test_training_does_not_depend_on_the_number_of_threads():
    one, three = (train(make_frames(4000, 0).astype(np.float16), 2, threads) for threads in (1, 3))
    np.testing.assert_array_equal(one[0], three[0])
    np.testing.assert_array_equal(one[1].weight, three[1].weight)


@pytest.mark.parametrize(("books", "dimensions"), [(1, 47), (4, 48), (8, 128)])
def test_the_torch_search_and_trainer_equal_the_tuned_ones(books, dimensions):
    frames, held_out = make_frames(2500, 0, dimensions), make_frames(500, 1, dimensions)
    centres, classifier = train(frames, books)
    for start in (None, classifier):
        tuned, plain = Quantizer(centres, start), Quantizer(centres, start, Device())
        codes = plain.encode(held_out)
        assert (codes == tuned.encode(held_out)).all(1).mean() > 0.9  # near ties go either way
        assert plain.relative_error(held_out, codes) == pytest.approx(tuned.relative_error(held_out), rel=0.002)
        for quantizer in (tuned, plain):
            np.testing.assert_array_equal(quantizer.encode(held_out[77:99]), quantizer.encode(held_out)[77:99])
    if books < 8:
        error = Quantizer(train(frames, books, device=Device())[0]).relative_error(held_out)
        assert error == pytest.approx(Quantizer(centres).relative_error(held_out), rel=0.03)


def test_two_codebooks_come_close_to_brute_force_despite_a_huge_dimension():
    scale = np.r_[300, np.ones(47)].astype(np.float32)  # as in the late layers of large teachers
    centres, _ = train(make_frames(3000, 0) * scale, 2)
    frames, sums = make_frames(60, 1) * scale, (centres[0, :, None] + centres[1]).reshape(-1, 48)
    best = sum(np.square(sums - frame).sum(1).min() for frame in frames)
    tuned, plain = (Quantizer(centres, None, device, (32, 32, 32)) for device in (CPU, Device()))
    assert squared_error(frames, tuned.decode(tuned.encode(frames))) <= 1.02 * best
    assert squared_error(frames, plain.decode(plain.encode(frames))) <= 1.02 * best


def test_frames_that_are_not_finite_are_refused():
    frames = make_frames(20, 1)
    frames[8, 0] = np.nan
    for device in (CPU, Device()):
        with pytest.raises(ValueError, match="not finite"):
            Quantizer(np.ones((2, 256, 48), np.float32), None, device).encode(frames)


def test_identical_frames_train_without_nan():
    centres, classifier = train(np.full((400, 8), 3, np.float32), 2)
    assert np.isfinite(classifier.weight).all()
    np.testing.assert_allclose(centres.sum(0), 3)


def test_too_few_frames_get_the_minimum():
    with pytest.raises(UserError, match=r"at least 300 frames.* has 100"):
        require_frames(100)


def test_the_reservoir_is_bounded_and_even():
    reservoir = FrameReservoir(2000, seed=0)
    for block in np.array_split(np.arange(40000)[:, None], 37):
        reservoir.add(block)
    kept = reservoir.frames()[:, 0]
    assert len(set(kept)) == 2000
    assert np.abs(np.bincount(kept // 10000) - 500).max() < 80


def saved_sample(path, frames):
    with h5py.File(path, "w") as file:
        for number, utterance in enumerate(np.split(frames.astype(np.float16), 40)):
            file[str(number)] = utterance
    return path


def test_a_few_huge_frames_take_no_centres_and_do_not_flatter_the_error(tmp_path):
    frames, errors = make_frames(8000, 0), []
    spoiled = frames.copy()
    spoiled[::100, :2] = np.random.default_rng(0).uniform(300, 900, (80, 2))  # as in Whisper's later layers
    for sample in (frames, spoiled):
        training, held_out = split_frames(saved_sample(tmp_path / "sample.h5", sample), 0)
        quantizer = Quantizer(train(training, 2)[0], None, CPU)
        errors.append(quantizer.relative_error(held_out))
    assert len(training) + len(held_out) == 8000 - 80
    assert errors[1] == pytest.approx(errors[0], rel=0.05)
    assert np.abs(quantizer.decode(quantizer.encode(spoiled))).max() < 2 * np.abs(frames).max()


def test_speech_is_no_outlier_beside_much_silence(tmp_path):
    frames = make_frames(8000, 0)
    frames[np.arange(8000) % 10 > 0] = 0.01
    assert sum(map(len, split_frames(saved_sample(tmp_path / "sample.h5", frames), 0))) == 8000
