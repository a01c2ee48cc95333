"""Array types, and re-cutting a stream of arrays along time."""

import ctypes
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64)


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
