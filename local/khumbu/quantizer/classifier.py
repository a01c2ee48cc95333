"""Fitting `to_logits`, from whose guess multi_quantization's own search starts.

Each codebook gets a linear discriminant, which has a closed form, and then a short descent on
the cross-entropy. Both work on whitened frames.
"""

from concurrent.futures import Executor

import numpy as np
import scipy.linalg

from khumbu.arrays import Array, Floats
from khumbu.quantizer.model import CODEBOOK_SIZE, Classifier
from khumbu.quantizer.training import sums_by_centre

_MAX_FRAMES = 100_000
_BATCH, _EPOCHS = 512, 2
_LEARNING_RATE, _DECAYS = 0.02, (0.9, 0.999)
_VARIANCE_FLOOR = 0.01  # of the mean variance; directions with less are not blown up


def fit_classifier(frames: Array, codes: Array, centres: Floats, seed: int, threads: Executor) -> Classifier:
    chosen = np.random.default_rng(seed).permutation(len(frames))[:_MAX_FRAMES]
    white, codes = frames[chosen].astype(np.float32), codes[chosen]
    mean = white.mean(0, dtype=np.float64).astype(np.float32)
    white -= mean
    variances, axes = np.linalg.eigh((white.T @ white).astype(np.float64) / len(white))
    floored = variances + _VARIANCE_FLOOR * variances.mean() + 1e-20
    whitening = (axes / np.sqrt(floored)).astype(np.float32)
    for block in np.split(white, range(4096, len(white), 4096)):
        block[:] = block @ whitening

    def fit(book: int) -> tuple[Floats, Floats]:
        own = (centres[book] - (0 if book else mean)) @ whitening
        weight, bias = _discriminant(white, variances / floored, codes[:, book], own)
        _descend(weight, bias, white, codes[:, book])
        weight = weight @ whitening.T
        return weight, bias - weight @ mean

    weights, biases = zip(*threads.map(fit, range(len(centres))), strict=True)
    return Classifier(np.concatenate(weights), np.concatenate(biases))


def _discriminant(frames: Floats, variances: Array, codes: Array, centres: Floats) -> tuple[Floats, Floats]:
    """Takes a frame as its centre plus Gaussian noise: the other codebooks, and the error."""
    shares = np.bincount(codes, minlength=CODEBOOK_SIZE) / len(codes)
    cross = sums_by_centre(frames, np.zeros_like(frames[0]), codes[:, None].copy()).T @ centres / len(codes)
    noise = np.diag(variances + 1e-3) - cross - cross.T + (centres.T * shares) @ centres
    weight = scipy.linalg.solve(noise, centres.T, assume_a="sym").T
    bias = np.log(shares + 1e-6) - (weight * centres).sum(1) / 2
    return np.ascontiguousarray(weight, np.float32), bias.astype(np.float32)


def _descend(weight: Floats, bias: Floats, frames: Floats, codes: Array) -> None:
    """Adam, in place, with a rate that falls to zero. The frames are already shuffled."""
    starts = list(range(0, len(frames), _BATCH)) * _EPOCHS
    moments = [(np.zeros_like(part), np.zeros_like(part)) for part in (weight, bias)]
    for step, start in enumerate(starts, 1):
        batch = frames[start : start + _BATCH]
        logits = batch @ weight.T + bias
        # The floor keeps the exponentials from going subnormal, where arithmetic is very slow.
        slope = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -20))
        slope /= slope.sum(1, keepdims=True)
        slope[np.arange(len(batch)), codes[start : start + _BATCH]] -= 1
        rate = (
            _LEARNING_RATE * (1 - (step - 1) / len(starts)) * (1 - _DECAYS[1] ** step) ** 0.5 / (1 - _DECAYS[0] ** step)
        )
        for part, gradient, (first, second) in zip(
            (weight, bias), (slope.T @ batch, slope.sum(0)), moments, strict=True
        ):
            first += (1 - _DECAYS[0]) * (gradient - first)
            second += (1 - _DECAYS[1]) * (np.square(gradient) - second)
            part -= rate * first / (np.sqrt(second) + 1e-3)
