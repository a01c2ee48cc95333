import itertools
from concurrent.futures import ThreadPoolExecutor

import multi_quantization
import numpy as np
import pytest
import torch

from khumbu.errors import UserError
from khumbu.models.device import Device
from khumbu.quantizer.checkpoint import load_checkpoint, save_checkpoint
from khumbu.quantizer.classifier import fit_classifier
from khumbu.quantizer.frames import FrameReservoir
from khumbu.quantizer.model import Quantizer, with_fitting_search
from khumbu.quantizer.training import require_frames, train_centres

CPU = Device.cpu()


def make_frames(count, seed, dimensions=48):
    """Correlated, clustered and far from zero, as embeddings are."""
    world, chance = np.random.default_rng(99), np.random.default_rng(seed)
    mixing = world.normal(size=(dimensions, dimensions)) * np.geomspace(1, 0.1, dimensions)[:, None]
    clusters = world.normal(size=(40, dimensions))[chance.integers(0, 40, count)]
    return ((clusters + chance.normal(size=(count, dimensions))) @ mixing + 7).astype(np.float32)


def squared_error(frames, approximation):
    return float(np.square(frames - approximation).sum())


def train(frames, books, threads=2, device=CPU):
    with ThreadPoolExecutor(threads) as pool:
        centres, codes = train_centres(frames, books, 5, 0, device, pool)
        return centres, fit_classifier(frames, codes, centres, device, pool)


@pytest.mark.parametrize(
    ("count", "books", "dimensions", "beam"), [(5000, 8, 48, False), (8000, 4, 384, True), (3000, 1, 48, True)]
)
def test_the_reference_loads_our_checkpoint_and_encodes_as_well(count, books, dimensions, beam, tmp_path):
    centres, classifier = train(make_frames(count, 0, dimensions), books)
    identity = save_checkpoint(tmp_path / "q.pt", centres, classifier)
    reference = multi_quantization.Quantizer(dimensions, 256, books)
    reference.load_state_dict(torch.load(tmp_path / "q.pt", weights_only=True))
    assert reference.get_id() == identity

    held_out, ours = (
        make_frames(1000, 1, dimensions),
        with_fitting_search(centres, classifier, make_frames(500, 2, dimensions), CPU),
    )
    assert (ours.start is None) == beam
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
