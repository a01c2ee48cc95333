"""What the runner can compute for each cut. It is light enough for planning, so that a script can subclass it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from khumbu.models.device import Device

if TYPE_CHECKING:
    from khumbu.arrays import Array, Floats


def _joined(pieces: Iterable[Array]) -> Array:
    import numpy as np

    return np.concatenate(list(pieces))


class Extractor:
    """Frames from samples, which must depend on that clip alone. A subclass defines `__call__` or `stream`."""

    sampling_rate: int
    min_samples = 1  # a shorter clip is rejected
    device = Device()
    batch_seconds = 0.0  # the most audio that it gains from taking at once

    def __call__(self, samples: Floats) -> Array:
        return _joined(self.stream([samples]))

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        """The frames of one clip of any length, in pieces. Override it to hold only a part of the clip at a time."""
        yield self(_joined(blocks))

    def batch(self, waves: list[Floats]) -> list[Array]:
        """Override it, and set `batch_seconds`, where several clips go faster together."""
        return [self(wave) for wave in waves]


class Converted(Extractor):
    """Another extractor's frames, each passed through a function."""

    def __init__(self, source: Extractor, convert: Callable[[Array], Array]) -> None:
        self._source, self._convert = source, convert
        self.sampling_rate, self.min_samples, self.device = source.sampling_rate, source.min_samples, source.device
        self.batch_seconds = source.batch_seconds

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        return map(self._convert, self._source.stream(blocks))

    def batch(self, waves: list[Floats]) -> list[Array]:
        import numpy as np

        frames = self._source.batch(waves)
        return np.split(self._convert(_joined(frames)), np.cumsum(list(map(len, frames[:-1])), dtype=int))


@dataclass
class CutFunction:
    """Any other result of a cut. `call` takes the cut, and then its samples as `takes` says."""

    call: Callable[..., Any]
    takes: Literal["nothing", "samples", "clip"] = "nothing"
    sampling_rate: int | None = None  # by default each recording's own
    batch: Callable[..., list[Any]] | None = None  # takes lists of the same
    batch_seconds: float = 0.0
    device: Device = Device()  # noqa: RUF009
