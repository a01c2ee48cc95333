"""CTC alignment that may leave the text after any word, and enter it again before any."""

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.kernels.compiling import kernel

OUTSIDE, GAP = -1, -1  # a frame that is of no text; a letter that nothing matches, which parts two passages
_NEVER = np.float32(1e30)


@kernel
def cheapest_path(
    table: Floats, outside: Floats, letters: Array, entries: Floats, is_last: Array, lull: float
) -> Array:
    """For each frame: 2n for letter n, 2n + 1 for the blank after it, or OUTSIDE.

    `table` has each frame's costs, with the blank's first, and `outside` those of matching nothing. `entries` is what
    entering costs at each letter, and `is_last` marks the ends of words. A blank inside a word costs `lull` more.
    """
    frames, count = len(table), len(letters)
    on, after = np.full(count, _NEVER, np.float32), np.full(count, _NEVER, np.float32)
    for n in range(count):
        if is_last[n]:
            after[n] = 0  # the speech before these frames may have ended anywhere
    steps, exits = np.empty((frames, count), np.uint8), np.empty(frames + 1, np.int64)
    away = np.float32(0)
    for t in range(frames + 1):
        leaving, exits[t] = away, OUTSIDE
        for n in range(count):
            if is_last[n] and t and min(on[n], after[n]) < leaving:
                leaving, exits[t] = min(on[n], after[n]), 2 * n + (after[n] < on[n])
        if t == frames:
            break
        for n in range(count - 1, 0, -1):
            best, step = on[n], 0
            if after[n - 1] < best:
                best, step = after[n - 1], 1
            if on[n - 1] < best and letters[n - 1] != letters[n]:
                best, step = on[n - 1], 2
            if away + entries[n] < best:
                best, step = away + entries[n], 3
            if on[n] < after[n]:
                after[n], step = on[n], step + 4
            after[n] += table[t, 0] + (0 if is_last[n] else lull)
            on[n], steps[t, n] = _NEVER if letters[n] == GAP else best + table[t, letters[n]], step
        after[0], steps[t, 0] = after[0] + table[t, 0], 0
        away = leaving + outside[t]

    path, state = np.empty(frames, np.int64), exits[frames]
    for t in range(frames - 1, -1, -1):
        path[t] = state
        if state == OUTSIDE:
            state = exits[t]
        elif state % 2:
            state -= steps[t, state // 2] // 4
        else:
            back = np.int64(steps[t, state // 2] % 4)
            state = OUTSIDE if back == 3 else state - back
    return path
