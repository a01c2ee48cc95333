"""lilcom's stream of integers.

Bits run from the lowest of each byte. Every number has a width, which differs from its neighbours'
by at most one, and is the least that allows this. A number starts with the change to the next
width, and leaves out its top bit where the widths around it imply that bit. A run of zero widths
is one Elias gamma code.
"""

import numpy as np

from khumbu.arrays import Array
from khumbu.kernels.compiling import kernel
from khumbu.kernels.simd import bit_length


@kernel
def write_integers(signed: Array, words: Array) -> int:
    """Numbers within 2**27 of zero, into `words`: a uint32 for each, and two more. Gives the bytes used."""
    count = len(signed)
    numbers, widths = np.empty(count, np.int64), np.empty(count + 1, np.int64)
    width = 0
    for i in range(count):
        value = np.int64(signed[i])
        numbers[i] = (value << 1) ^ (value >> 63)
        widths[i] = width = max(bit_length(numbers[i]), width - 1)
    widths[count] = width
    for i in range(count - 1, -1, -1):
        widths[i] = width = max(widths[i], width - 1)

    bits, held, written, before, zeros = width, 5, 0, width, 0
    for i in range(count):
        width, after = widths[i], widths[i + 1]
        if width:
            changes = np.int64(after != width)
            kept = width - np.int64(max(before, after) <= width)
            code = changes | np.int64(after > width) << 1 | (numbers[i] & ((1 << kept) - 1)) << 1 + changes
            size = 1 + changes + kept
        else:
            zeros, code, size = zeros + 1, 0, 0
            if after or i == count - 1:
                digits = bit_length(zeros) - 1
                bits, held = bits | 1 << held + digits, held + digits + 1
                words[written] = bits
                bits, written, held = bits >> (held & 32), written + (held >> 5), held & 31
                code, size, zeros = zeros - (1 << digits), digits, 0
        bits, held, before = bits | code << held, held + size, width
        words[written] = bits
        bits, written, held = bits >> (held & 32), written + (held >> 5), held & 31
    words[written] = bits
    return 4 * written + (held + 7) // 8
