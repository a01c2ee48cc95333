"""The search for a frame's centres, one from each codebook, on a table of the centres' products.

A frame's squared error is its own squared length, plus `unary` for each chosen centre, plus `pair`
for each two of them, so the search touches no vector. `pair` is [codebook, any centre, index], in
int16 with a scale for each codebook: the table then stays in the cache, and its rows add quickly.
"""

import numpy as np

from khumbu.arrays import Array
from khumbu.kernels.compiling import inlined, kernel
from khumbu.kernels.simd import (
    LANES,
    as_floats,
    element,
    fma,
    from_half,
    label,
    labelled,
    load,
    lowest,
    minimum,
    splat,
    store,
    total,
)

SIZE = 256
MAX_WIDTH = MAX_BOOKS = 32
_SPAN = 8 * LANES  # the part of a row that is worked on at once
# Two vectors of this length cannot overflow an int32 product, and one value cannot overflow an int16.
_LENGTH = 32_000
_NEVER = np.float32(1e38)


@kernel
def widen(halves: Array, floats: Array) -> None:
    """From the bits of float16, which numpy converts one at a time."""
    for i in range(len(halves)):
        floats[i] = from_half(halves[i])


@kernel
def to_integers(frames: Array, origin: Array, integers: Array, steps: Array) -> None:
    """Each frame less the origin, as int16 of one length. `steps` gets the size of each frame's unit."""
    centred = np.zeros(len(origin) + LANES, np.float32)
    for frame in range(len(frames)):
        values, out = frames[frame], integers[frame]
        for d in range(len(origin)):
            centred[d] = values[d] - origin[d]
        squares = splat(np.float32(0), LANES)
        for d in range(0, len(origin), LANES):
            squares = fma(load(centred, d, LANES), load(centred, d, LANES), squares)
        steps[frame] = np.sqrt(total(squares) + np.float32(1e-20)) / _LENGTH
        factor = np.float32(1) / steps[frame]
        for d in range(len(origin)):
            out[d] = np.int16(np.rint(centred[d] * factor))


@inlined
def _extend(
    own: Array, later: Array, pair: Array, book: int, path: Array, scale: np.float32, cost: np.float32, out: Array
) -> np.float32:
    """The labelled cost of `path` with each centre of `book`. Gives the lowest."""
    best = splat(_NEVER, _SPAN)
    for first in range(0, SIZE, _SPAN):
        sums = load(later, first, _SPAN)
        for other in range(book):
            sums = sums + load(pair, (other * SIZE + path[other]) * SIZE + first, _SPAN)
        costs = fma(as_floats(sums), splat(scale, _SPAN), load(own, first, _SPAN)) + splat(cost, _SPAN)
        store(out, first, labelled(costs, first))
    for first in range(0, SIZE, _SPAN):
        best = minimum(best, load(out, first, _SPAN))
    result: np.float32 = lowest(best)
    return result


@inlined
def _sweep(
    unary: Array,
    pair: Array,
    scales: Array,
    chosen: Array,
    cost: np.float32,
    fresh: bool,
    width: int,
    room: tuple[Array, ...],
) -> np.float32:
    """Go through the codebooks, keeping the `width` best paths. Puts the best in `chosen`, and gives its cost.

    Codebooks that are still to come count as absent in a `fresh` sweep, and otherwise as chosen.
    """
    paths, extended, costs, heads, rows, later = room
    books, alive = len(chosen), 1
    costs[0] = cost
    for book in range(books):
        own, table, scale, now = unary[book * SIZE :], pair[book], scales[book], np.int64(chosen[book])
        for first in range(0, SIZE, _SPAN):
            sums = splat(np.int16(0), _SPAN)
            for other in range(book + 1, 0 if fresh else books):
                sums = sums + load(table, (other * SIZE + chosen[other]) * SIZE + first, _SPAN)
            store(later, first, sums)
        heads[:] = _NEVER
        for path in range(alive):
            cost = costs[path]
            if not fresh:
                together = np.int64(later[now])
                for other in range(book):
                    together += element(table, (other * SIZE + paths[path, other]) * SIZE + now)
                cost -= own[now] + scale * np.float32(together)
            heads[path] = _extend(own, later, table, book, paths[path], scale, cost, rows[path])
        alive = width if book < books - 1 else 1
        for slot in range(alive):
            path = label(lowest(labelled(load(heads, 0, MAX_WIDTH), 0)))
            costs[slot], index = heads[path], label(heads[path])
            store(extended, slot * MAX_BOOKS, load(paths, path * MAX_BOOKS, MAX_BOOKS))
            extended[slot, book] = index
            rows[path, index] = _NEVER
            heads[path] = lowest(load(rows, path * SIZE, SIZE))
        paths, extended = extended, paths
    for book in range(books):
        chosen[book] = paths[0, book]
    result: np.float32 = costs[0]
    return result


@kernel
def search(
    products: Array,
    steps: Array,
    factors: Array,
    offsets: Array,
    pair: Array,
    scales: Array,
    widths: Array,
    codes: Array,
) -> None:
    """products * steps * factors + offsets is `unary`, and in any further columns the logits of a first guess.

    Without a guess the first sweep is a fresh one. Sweeps go on until one changes nothing.
    """
    books = codes.shape[1]
    values, before = np.empty(len(factors), np.float32), np.empty(books, np.uint8)
    room = (
        np.zeros((MAX_WIDTH, MAX_BOOKS), np.uint8),
        np.zeros((MAX_WIDTH, MAX_BOOKS), np.uint8),
        np.empty(MAX_WIDTH, np.float32),
        np.empty(MAX_WIDTH, np.float32),
        np.empty((MAX_WIDTH, SIZE), np.float32),
        np.empty(SIZE, np.int16),
    )
    guessed = len(factors) > books * SIZE
    for frame in range(len(codes)):
        chosen, step, integers = codes[frame], steps[frame], products[frame]
        for k in range(len(values)):
            values[k] = fma(np.float32(integers[k]) * step, factors[k], offsets[k])
        cost = np.float32(step * _LENGTH) ** 2
        for book in range(books if guessed else 0):
            chosen[book] = label(lowest(labelled(load(values, (books + book) * SIZE, SIZE), 0)))
            cost += values[book * SIZE + chosen[book]]
            for other in range(book):
                cost += scales[book] * np.float32(pair[book, other * SIZE + chosen[other], chosen[book]])
        for sweep in range(len(widths)):
            fresh, changed = not guessed and sweep == 0, False
            for book in range(books):
                before[book] = chosen[book]
            cost = _sweep(values, pair, scales, chosen, cost, fresh, widths[sweep], room)
            for book in range(books):
                changed |= before[book] != chosen[book]
            if not (changed or fresh):
                break


@kernel
def add_by_centre(frames: Array, codes: Array, sums: Array) -> None:
    """Add each frame to the row of `sums` of each centre that it chose."""
    for frame in range(len(frames)):
        for book in range(codes.shape[1]):
            total, values = sums[book * SIZE + codes[frame, book]], frames[frame]
            for d in range(len(values)):
                total[d] += values[d]
