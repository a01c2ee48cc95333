"""Augmenting one utterance's log energies. Only `stretched` moves frames, and by a known factor."""

import random

import numpy as np
import torch
from lhotse.dataset import SpecAugment

from khumbu.arrays import Array

_SNR_DECIBELS = 10, 20
_LEAST_MASKED_FRAMES = 20


def mixed(features: Array, noise: Array, rng: np.random.Generator) -> Array:
    """The noise starts anywhere, and repeats as needed."""
    noise = noise[(rng.integers(len(noise)) + np.arange(len(features))) % len(noise)]
    speech_level, noise_level = (np.log(np.exp(each, dtype=np.float64).sum()) for each in (features, noise))
    gain = speech_level - noise_level - rng.uniform(*_SNR_DECIBELS) * np.log(10) / 10
    mixture: Array = np.logaddexp(features, noise + np.float32(gain))
    return mixture


def stretched(features: Array, frames: int) -> Array:
    """To that many frames over the same audio."""
    return _sampled(features, (np.arange(frames) + 0.5) * len(features) / frames - 0.5)


def warped(features: Array, factor: float) -> Array:
    """Along frequency, as a longer or shorter vocal tract does."""
    return _sampled(features.T, np.arange(features.shape[1]) * factor).T


def _sampled(rows: Array, places: Array) -> Array:
    places = places.clip(0, len(rows) - 1)
    below = places.astype(int)
    share = (places - below).astype(np.float32)[:, None]
    between: Array = rows[below] * (1 - share) + rows[np.minimum(below + 1, len(rows) - 1)] * share
    return between


def masked(features: Array, rng: np.random.Generator) -> Array:
    """SpecAugment, without its time warp. lhotse draws from the global generators."""
    if len(features) < _LEAST_MASKED_FRAMES:
        return features
    random.seed(seed := int(rng.integers(2**32)))
    torch.default_generator.manual_seed(seed)
    augment = SpecAugment(None, features_mask_size=max(1, features.shape[1] // 5), frames_mask_size=20)
    result: Array = augment(torch.from_numpy(np.ascontiguousarray(features))[None])[0].numpy()
    return result
