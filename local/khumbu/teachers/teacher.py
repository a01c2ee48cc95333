"""A teacher model over audio of any length."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from khumbu.arrays import Array, Floats
from khumbu.models.device import Device
from khumbu.models.products import Products
from khumbu.models.weights import Weights
from khumbu.table.extractor import Extractor
from khumbu.teachers.config import read_wav2vec2_config
from khumbu.teachers.ctc import CtcVocabulary
from khumbu.teachers.layers import Layers
from khumbu.teachers.network import Network

# A clip up to this long is taken whole. A longer one goes in windows of at most this length,
# of which the outer seconds only give context.
WHOLE_SECONDS = 60
CONTEXT_SECONDS = 5
_SECONDS_IN_CACHE = 20


class Teacher(Extractor):
    """Embeddings from one layer (counted from 1), or with `layer=None` the CTC head's logits."""

    whole_seconds = WHOLE_SECONDS
    _network: Callable[[list[torch.Tensor]], list[torch.Tensor]]
    _on_device: Callable[[torch.Tensor], torch.Tensor] = torch.nn.Identity()

    def __init__(
        self, folder: Path, layer: int | None, precision: str = "float32", device: Device | None = None
    ) -> None:
        self.folder, self.config = folder, (config := read_wav2vec2_config(folder, str(folder)))
        self.sampling_rate, self.min_samples = config.sampling_rate, config.receptive_field
        self.device = device or Device.cpu()
        weights = Weights(folder, prefix=f"{config.model_type}.")
        products = Products(self.device, precision)
        # Libraries take rows in tiles, and only a batch's last one is partly empty.
        self.batch_seconds = _SECONDS_IN_CACHE if products.own_kernels else math.inf
        self._network = Network(config, Layers(weights, products), layer)

    def batch(self, waves: list[Floats]) -> list[Array]:
        whole = [len(wave) <= self.whole_seconds * self.sampling_rate for wave in waves]
        frames = iter(self._run(list(itertools.compress(waves, whole))) if any(whole) else ())
        return [next(frames) if fits else self(wave) for wave, fits in zip(waves, whole, strict=True)]

    def words(self, logits: Iterable[Array], language: str = "") -> list[str]:
        return self._vocabulary.words(logits)

    @cached_property
    def _vocabulary(self) -> CtcVocabulary:
        return CtcVocabulary(self.folder, self.config.pad_token_id)

    def whole(self, samples: Floats) -> Floats:
        """[frames, dimensions] for one clip at the teacher's sampling rate, in a single pass."""
        return self._run([samples])[0]

    @torch.inference_mode()
    def _run(self, waves: list[Floats]) -> list[Floats]:
        results = self._network([torch.tensor(wave, device=self.device.name) for wave in waves])
        joined = self._on_device(torch.cat(results))
        if self.device.is_gpu:  # a copy into ordinary memory would take half as long as the network
            joined = torch.empty_like(joined, device="cpu", pin_memory=True).copy_(joined)
        return [frames.numpy() for frames in joined.split(list(map(len, results)))]

    def followed_by(self, convert: Callable[[torch.Tensor], torch.Tensor]) -> "Teacher":
        """With a function of single frames that runs before they leave the device."""
        other = copy.copy(self)
        other._on_device = convert
        return other

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """The frames of a clip that arrives in blocks, in as many pieces as it needs windows."""
        rate, hop = self.config.sampling_rate, self.config.hop
        window = self.whole_seconds * rate
        context = CONTEXT_SECONDS * rate // hop
        held: Array = np.zeros(0, np.float32)
        given = 0  # frames at the start of `held` that the last window already gave
        for block in blocks:
            held = np.concatenate([held, block])
            while len(held) > window:
                frames = self.whole(held[:window])
                end = len(frames) - context
                yield frames[given:end]
                held, given = held[(end - context) * hop :], context
        yield self.whole(held)[given:]
