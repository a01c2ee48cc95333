"""Effects on a batch's audio. Each strikes a clip with its own chance, and leaves the padding silent."""

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.pretrain.options import DataOptions

_NOISE_BELOW_DB = 10, 40


def augmented(clean: Floats, lengths: Array, options: DataOptions, rng: np.random.Generator) -> Floats:
    if not options.augmentation_effects:
        return clean
    audio = clean.copy()

    def within(low: int, high: int) -> int:
        return int(rng.integers(low, max(high, low + 1)))

    def somewhere(clip: Floats, length: int) -> Floats:
        return clip[rng.integers(len(clip) - length + 1) :][:length]

    for row, length in enumerate(lengths):
        clip = audio[row, :length]
        for effect, probability in zip(options.augmentation_effects, options.augmentation_probs, strict=True):
            if rng.random() >= probability:
                continue
            if effect == "polarity":
                clip *= -1
            elif effect == "mute":
                somewhere(clip, min(within(*options.inbatch_noise_augment_len_range), length // 2))[:] = 0
            elif effect == "gaussian_noise":
                level = np.sqrt(np.square(clip).mean()) * 10 ** (-rng.uniform(*_NOISE_BELOW_DB) / 20)
                clip += level * rng.standard_normal(length, np.float32)
            elif len(clean) > 1:
                for _ in range(within(*options.inbatch_noise_augment_number_range)):
                    other = (row + within(1, len(clean))) % len(clean)
                    span = min(within(*options.inbatch_noise_augment_len_range), length, lengths[other])
                    noise = somewhere(clean[other, : lengths[other]], span)
                    somewhere(clip, span)[:] += options.inbatch_noise_augment_volume * noise
    return audio
