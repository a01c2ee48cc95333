"""The device under test, with the models and the audio that the checks share."""

import gc
from functools import cached_property

import numpy as np
import torch
import transformers

from khumbu.models.device import Device
from support import models

TEACHERS = {
    "wav2vec2": ("Wav2Vec2ForCTC", {}),
    "HuBERT Large": (
        "HubertModel",
        # The real width, at a quarter of the depth.
        models.LAYER_NORM
        | {"hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096, "num_hidden_layers": 6},
    ),
    "WavLM": ("WavLMModel", {}),
}


def voice(seconds, rate, seed):
    """Harmonics of a wandering pitch, in syllables, over a little noise."""
    rng, times = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate

    def wandering(low, high):
        return np.interp(times, knots := np.arange(0, seconds + 1, 0.1), rng.uniform(low, high, len(knots)))

    phase = 2 * np.pi * np.cumsum(wandering(90, 260)) / rate
    sound = sum(wandering(0, 1) ** 2 * np.sin(harmonic * phase) / harmonic for harmonic in (1, 2, 3, 5, 9, 14))
    return (0.2 * sound * wandering(0, 1) + rng.normal(0, 0.003, len(times))).astype(np.float32)


class Bench:
    def __init__(self, device, small, folder):
        self.device, self.small, self.folder = device, small, folder
        self.cpu = Device.cpu()

    def size(self, real, small):
        return small if self.small else real

    def clips(self, rate, count=4):
        """Of unlike lengths, as a batch has them."""
        lengths = np.random.default_rng(0).uniform(*self.size((2, 16), (0.4, 1.2)), count)
        return [voice(seconds, rate, seed) for seed, seconds in enumerate(lengths)]

    def teacher(self, name):
        if not (folder := self.folder / name).exists():
            architecture, config = TEACHERS[name]
            torch.manual_seed(0)
            kind = getattr(transformers, architecture)
            models.save_teacher(folder, kind(kind.config_class(**config | self.size({}, models.TINY))).eval())
        return folder

    def layer(self, name):
        return self.size(min(9, TEACHERS[name][1].get("num_hidden_layers", 12)), 2)

    @cached_property
    def encodec(self):
        narrow = {"num_filters": 4, "hidden_size": 16, "codebook_dim": 16}
        return models.save_encodec(self.folder / "encodec", voice(self.size(20, 4), 24000, 99), **self.size({}, narrow))

    def frames(self, count):
        """With a falling spectrum, as a teacher's have."""
        rng, width = np.random.default_rng(0), self.size(768, 16)
        mixing = rng.standard_normal((width, width), np.float32) / np.sqrt(np.arange(1, width + 1, dtype="f"))[:, None]
        return rng.standard_normal((count, width), np.float32) @ mixing

    def wait(self):
        if self.device.is_gpu:
            torch.cuda.synchronize(self.device.name)

    def free_memory(self):
        gc.collect()
        torch.cuda.empty_cache()
