"""Training the centres: residual k-means, then alternating the search with a solve for all centres at once.

Threads take fixed blocks of frames, so the result does not depend on their number.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import scipy.linalg

from khumbu.arrays import Array, Floats
from khumbu.errors import UserError
from khumbu.quantizer import kernels
from khumbu.quantizer.model import CODEBOOK_SIZE, Quantizer

MIN_FRAMES = 300
_K_MEANS_FRAMES = 32_768
_K_MEANS_ROUNDS = 4
_BLOCK = 1024


@contextmanager
def worker_threads() -> Iterator[Executor]:
    """As many threads as the executor or the scheduler gave this worker."""
    counts = (os.environ.get(name, "") for name in ("NSLOTS", "SLURM_CPUS_PER_TASK", "KHUMBU_THREADS"))
    with ThreadPoolExecutor(next((int(count) for count in counts if count.isdigit()), 1)) as threads:
        yield threads


def require_frames(count: int) -> None:
    if count < MIN_FRAMES:
        raise UserError(
            f"a quantizer needs at least {MIN_FRAMES} frames to train on, and the sample has {count}. "
            "Give it more training audio."
        )


def train_centres(
    frames: Array, num_codebooks: int, alternations: int, seed: int, threads: Executor
) -> tuple[Floats, Array]:
    """Gives the centres, and the frames' codes that they were last solved for."""
    chance = np.random.default_rng(seed)
    mean = frames.mean(0, dtype=np.float64).astype(np.float32)
    subset = np.sort(chance.permutation(len(frames))[:_K_MEANS_FRAMES])
    centres = _residual_k_means(frames[subset].astype(np.float32) - mean, num_codebooks, chance, threads)
    centres[0] += mean
    for _ in range(alternations):
        codes = encode_in_threads(Quantizer(centres), frames, threads)
        centres = _solve(frames, mean, codes)
        centres[0] += mean
    return centres, codes


def _ridge(frames: Array) -> float:
    """Each centre is shrunk towards zero as if it had this many more frames there.

    The best value on held-out frames was about 1 for 80 mel bins, and about 10 for 768-d embeddings.
    """
    return max(1.0, int(frames.shape[1]) / 100)


def _in_blocks(function: Callable[[Array], Array], frames: Array, threads: Executor) -> Array:
    return np.concatenate(list(threads.map(function, np.split(frames, range(_BLOCK, len(frames), _BLOCK)))))


def encode_in_threads(quantizer: Quantizer, frames: Array, threads: Executor) -> Array:
    quantizer.encode(frames[:1])  # builds its tables once, not in every thread
    return _in_blocks(quantizer.encode, frames, threads)


def sums_by_centre(frames: Array, mean: Floats, codes: Array) -> Array:
    """[codebooks * 256, dimensions]: for each centre, the sum of the frames that chose it, less the mean."""
    sums = np.zeros((codes.shape[1] * CODEBOOK_SIZE, frames.shape[1]))
    for first in range(0, len(frames), _BLOCK):
        block = frames[first : first + _BLOCK].astype(np.float32) - mean
        kernels.add_by_centre(block, codes[first : first + _BLOCK], CODEBOOK_SIZE, sums)
    return sums


def _nearest(centres: Floats) -> Callable[[Array], Array]:
    half_norms = np.square(centres).sum(1) / 2
    return lambda block: (half_norms - block @ centres.T).argmin(1).astype(np.uint8)


def _residual_k_means(residual: Floats, books: int, chance: np.random.Generator, threads: Executor) -> Floats:
    origin = np.zeros(residual.shape[1], np.float32)
    codebooks = []
    for book in range(books):
        # Residuals are mostly noise, and a centre that starts on one of them keeps that one alone.
        # So after the first codebook, centres start as the means of a random partition.
        if book:
            chosen = chance.integers(0, CODEBOOK_SIZE, len(residual), dtype=np.uint8)
        else:
            starts = residual[chance.choice(len(residual), CODEBOOK_SIZE, replace=len(residual) < CODEBOOK_SIZE)]
            chosen = _in_blocks(_nearest(starts), residual, threads)
        for done in range(_K_MEANS_ROUNDS + 1):
            counts = np.bincount(chosen, minlength=CODEBOOK_SIZE)[:, None] + _ridge(residual)
            centres = (sums_by_centre(residual, origin, chosen[:, None]) / counts).astype(np.float32)
            if done < _K_MEANS_ROUNDS:
                chosen = _in_blocks(_nearest(centres), residual, threads)
        residual -= centres[chosen]
        codebooks.append(centres)
    return np.stack(codebooks)


def _solve(frames: Array, mean: Floats, codes: Array) -> Floats:
    """The ridge least-squares centres for fixed codes."""
    books, size = codes.shape[1], CODEBOOK_SIZE
    together = np.zeros((books, size, books, size))  # how often each two centres are chosen together
    for a in range(books):
        for b in range(a, books):
            pairs = codes[:, a].astype(np.int64) * size + codes[:, b]
            together[a, :, b] = np.bincount(pairs, minlength=size * size).reshape(size, size)
    system = together.reshape(books * size, -1)
    system[np.diag_indices_from(system)] += _ridge(frames)
    factor = scipy.linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    centres = scipy.linalg.cho_solve(factor, sums_by_centre(frames, mean, codes), check_finite=False)
    solved: Floats = np.ascontiguousarray(centres, np.float32).reshape(books, size, -1)
    return solved
