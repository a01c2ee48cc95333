"""What makes frames of samples. A new feature, codec or teacher is one of these."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.models.device import Device


class Extractor(ABC):
    """Frames from samples. A clip's frames must depend on that clip alone."""

    sampling_rate: int
    min_samples: int
    device = Device()
    batch_seconds = 0.0  # the most audio that it gains from taking at once

    @abstractmethod
    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        """The frames of one clip of any length, in pieces, holding only a bounded part of it."""

    def batch(self, waves: list[Floats]) -> list[Array]:
        """Override, with `batch_seconds`, where several clips go faster together."""
        return [self(wave) for wave in waves]

    def __call__(self, samples: Floats) -> Array:
        return np.concatenate(list(self.stream([samples])))


class Converted(Extractor):
    """Another extractor's frames, each passed through a function."""

    def __init__(self, source: Extractor, convert: Callable[[Array], Array]) -> None:
        self._source, self._convert = source, convert
        self.sampling_rate, self.min_samples, self.device = source.sampling_rate, source.min_samples, source.device
        self.batch_seconds = source.batch_seconds

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        return map(self._convert, self._source.stream(blocks))

    def batch(self, waves: list[Floats]) -> list[Array]:
        frames = self._source.batch(waves)
        return np.split(self._convert(np.concatenate(frames)), np.cumsum(list(map(len, frames[:-1])), dtype=int))
