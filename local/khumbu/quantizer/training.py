"""Training the centres: residual k-means, then alternating the search with a solve for all centres at once."""

from concurrent.futures import Executor
from typing import Protocol

import numpy as np
import scipy.linalg

from khumbu.arrays import Array, Floats
from khumbu.errors import UserError
from khumbu.models.device import Device
from khumbu.quantizer.codebooks import CODEBOOK_SIZE
from khumbu.quantizer.model import Quantizer

MIN_FRAMES = 300
_K_MEANS_FRAMES = 32_768
_K_MEANS_ROUNDS = 4
# All but the last alternations only have to move the centres about, which a part of the frames can do.
_EARLY_FRAMES, _FINAL_ALTERNATIONS = 65_536, 3
_TRAINING_SWEEPS = (8, 1)
_NOISE = 0.15  # added to the centres at first, as a share of the squared error; it shakes them out of poor minima


class Frames(Protocol):
    """Training frames, where a device works on them."""

    def encode(self, quantizer: Quantizer, count: int) -> Array:
        """The codes of the first `count`."""

    def sums(self, codes: Array, origin: Floats) -> Array:
        """[codebooks * 256, dimensions]: for each centre, the sum of the frames that chose it, less the origin."""


def placed(frames: Array, device: Device, threads: Executor) -> Frames:
    if device.tuned:
        from khumbu.quantizer.compiled import CompiledFrames

        return CompiledFrames(frames, threads)
    from khumbu.quantizer.batched import TorchFrames

    return TorchFrames(frames, device)


def require_frames(count: int) -> None:
    if count < MIN_FRAMES:
        raise UserError(
            f"a quantizer needs at least {MIN_FRAMES} frames to train on, and the sample has {count}. "
            "Give it more training audio."
        )


def train_centres(
    frames: Array, num_codebooks: int, alternations: int, seed: int, device: Device, threads: Executor
) -> tuple[Floats, Array]:
    """The frames are in random order. Gives the centres, and the codes that they were last solved for."""
    rng = np.random.default_rng(seed)
    residual = frames[:_K_MEANS_FRAMES].astype(np.float32)
    mean = residual.mean(0, dtype=np.float64).astype(np.float32)
    residual -= mean
    centres = _residual_k_means(residual, num_codebooks, rng, device, threads)
    centres[0] += mean
    noise = residual.std(0) * (_NOISE / num_codebooks) ** 0.5
    at_hand, early = placed(frames, device, threads), alternations - _FINAL_ALTERNATIONS
    for done, count in enumerate(frames_an_alternation(len(frames), alternations)):
        if done < early:
            centres += noise * (1 - done / early) ** 0.5 * rng.standard_normal(centres.shape, np.float32)
        codes = at_hand.encode(Quantizer(centres, None, device, _TRAINING_SWEEPS), count)
        centres = _solve(at_hand, mean, codes)
    return centres, codes


def frames_an_alternation(frames: int, alternations: int) -> list[int]:
    return [
        frames if left <= _FINAL_ALTERNATIONS else min(frames, _EARLY_FRAMES) for left in range(alternations, 0, -1)
    ]


def _ridge(dimensions: int) -> float:
    """Each centre is shrunk towards zero as if it had this many more frames there.

    The best value on held-out frames was about 1 for 80 mel bins, and about 10 for 768-d embeddings.
    """
    return max(1.0, dimensions / 100)


def _residual_k_means(
    residual: Floats, books: int, rng: np.random.Generator, device: Device, threads: Executor
) -> Floats:
    """Leaves in `residual` what the codebooks do not explain."""
    origin = np.zeros(residual.shape[1], np.float32)
    codebooks = []
    for book in range(books):
        frames = placed(residual, device, threads)
        # Residuals are mostly noise, and a centre that starts on one of them keeps that one alone.
        # So after the first codebook, centres start as the means of a random partition.
        if book:
            chosen = rng.integers(0, CODEBOOK_SIZE, (len(residual), 1), dtype=np.uint8)
        else:
            starts = residual[rng.choice(len(residual), CODEBOOK_SIZE, replace=len(residual) < CODEBOOK_SIZE)]
            chosen = frames.encode(Quantizer(starts[None], None, device), len(residual))
        for done in range(_K_MEANS_ROUNDS + 1):
            counts = np.bincount(chosen[:, 0], minlength=CODEBOOK_SIZE)[:, None] + _ridge(len(origin))
            centres = (frames.sums(chosen, origin) / counts).astype(np.float32)
            if done < _K_MEANS_ROUNDS:
                chosen = frames.encode(Quantizer(centres[None], None, device), len(residual))
        residual -= centres[chosen[:, 0]]
        codebooks.append(centres)
    return np.stack(codebooks)


def _solve(frames: Frames, mean: Floats, codes: Array) -> Floats:
    """The ridge least-squares centres for fixed codes."""
    books, size = codes.shape[1], CODEBOOK_SIZE
    together = np.zeros((books, size, books, size))  # how often each two centres are chosen together
    for a in range(books):
        for b in range(a, books):
            pairs = codes[:, a].astype(np.int64) * size + codes[:, b]
            together[a, :, b] = np.bincount(pairs, minlength=size * size).reshape(size, size)
    system = together.reshape(books * size, -1)
    system[np.diag_indices_from(system)] += _ridge(len(mean))
    factor, _ = scipy.linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    centres = scipy.linalg.cho_solve((factor.astype(np.float32), True), frames.sums(codes, mean), check_finite=False)
    solved: Floats = np.ascontiguousarray(centres, np.float32).reshape(books, size, -1)
    solved[0] += mean
    return solved
