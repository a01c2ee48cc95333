"""Array types, and re-cutting a stream of arrays along time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]


def in_pieces(blocks: Iterable[Array], length: int, overlap: int = 0) -> Iterator[Array]:
    """Pieces that start every `length` rows and hold `length + overlap`; the last may be shorter.

    The pieces do not depend on how the stream was divided into blocks.
    """
    held: Array | None = None
    for block in blocks:
        held = block if held is None or not len(held) else np.concatenate([held, block])
        while len(held) >= length + overlap:
            yield held[: length + overlap]
            held = held[length:]
    if held is not None and len(held) > overlap:
        yield held
