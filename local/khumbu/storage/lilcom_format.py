"""Writing lilcom's format, several times faster than its own encoder, and a little smaller.

The format predicts each value from the decoded ones above and to its left, with weights that the
writer chooses. With the whole weight on the frame before, the residuals are plain differences of
rounded values, and none has to wait for another.
"""

import numpy as np

from khumbu.arrays import Array
from khumbu.kernels.bitstream import write_integers

_TICK_POWER = -5  # lhotse's default precision
_WHOLE_WEIGHT = 256
_MAGIC = b"L\0"
_LARGEST = 2.0 ** (23 + _TICK_POWER)  # up to here the reader's float32 sums are exact


def compress(frames: Array) -> bytes:
    """[frames, dimensions], each value within half a tick."""
    if not frames.size or not -_LARGEST < frames.min() <= frames.max() < _LARGEST:
        raise ValueError("lilcom storage takes only finite values of moderate size")
    header = [2, _TICK_POWER, len(frames), _WHOLE_WEIGHT, frames.shape[1], 0]
    ticks = np.rint(frames * 2.0**-_TICK_POWER).astype(np.int32)
    numbers = np.empty(len(header) + ticks.size, np.int32)
    numbers[: len(header)] = header
    changes = numbers[len(header) :].reshape(ticks.shape)
    changes[0] = ticks[0]
    np.subtract(ticks[1:], ticks[:-1], out=changes[1:])
    words = np.empty(len(numbers) + 2, "<u4")
    return _MAGIC + words.view(np.uint8)[: write_integers(numbers, words)].tobytes()
