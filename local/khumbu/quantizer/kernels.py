"""The compiled searches.

A frame's squared error is, up to a constant, the sum of `unary` over its chosen centres plus the
sum of `pair` over each two of them, so no search touches a vector. Centres are numbered across
codebooks here: codebook * size + index.
"""

import numpy as np
from numba import njit

from khumbu.arrays import Array

_compiled = njit(nogil=True, cache=True, fastmath={"reassoc", "contract", "nsz"})

_MAX_SWEEPS = 4
_MAX_REFINEMENTS = 5
_CHANGES_KEPT = 16
_MOST_CHANGES_KEPT = 64


@_compiled
def _offer(costs: Array, labels: Array, cost: float, label: int) -> None:
    """Put an entry in place of the last of a sorted list."""
    slot = len(costs) - 1
    while slot > 0 and costs[slot - 1] > cost:
        costs[slot], labels[slot] = costs[slot - 1], labels[slot - 1]
        slot -= 1
    costs[slot], labels[slot] = cost, label


@_compiled
def _costs_given(unary: Array, pair: Array, chosen: Array, books: int, book: int, row: Array) -> None:
    """Into `row`, the cost of each centre of `book` beside those chosen in the first `books` others."""
    size = len(row)
    own = unary[book * size : (book + 1) * size]
    for k in range(size):
        row[k] = own[k]
    for other in range(books):
        if other != book:
            cross = pair[chosen[other], book * size : (book + 1) * size]
            for k in range(size):
                row[k] += cross[k]


@_compiled
def _descend(unary: Array, pair: Array, chosen: Array, row: Array) -> None:
    """Coordinate descent, until a full round of the codebooks changes nothing."""
    books, size = len(chosen), len(row)
    settled = 0
    for turn in range(_MAX_SWEEPS * books):
        book = turn % books
        _costs_given(unary, pair, chosen, books, book, row)
        best = current = chosen[book] - book * size
        lowest = row[best]
        for k in range(size):
            if row[k] < lowest:
                best, lowest = k, row[k]
        chosen[book] = book * size + best
        settled = settled + 1 if best == current else 1
        if settled == books:
            break


@_compiled
def beam_search(unary: Array, pair: Array, size: int, width: int, codes: Array) -> None:
    """One codebook after another, keeping the `width` best partial sums; then coordinate descent."""
    books = codes.shape[1]
    row = np.empty(size, np.float32)
    paths, extended = np.zeros((width, books), np.int64), np.zeros((width, books), np.int64)
    costs, best = np.zeros(width, np.float32), np.zeros(width, np.float32)
    labels = np.zeros(width, np.int64)
    for frame in range(len(codes)):
        costs[0] = 0
        for book in range(books):
            best[:] = np.inf
            for path in range(width if book else 1):
                _costs_given(unary[frame], pair, paths[path], book, book, row)
                bar = best[-1] - costs[path]
                for k in range(size):
                    if row[k] < bar:
                        _offer(best, labels, costs[path] + row[k], path * size + k)
                        bar = best[-1] - costs[path]
            for path in range(width):
                for earlier in range(book):
                    extended[path, earlier] = paths[labels[path] // size, earlier]
                extended[path, book] = book * size + labels[path] % size
                costs[path] = best[path]
            paths, extended = extended, paths
        _descend(unary[frame], pair, paths[0], row)
        for book in range(books):
            codes[frame, book] = paths[0, book] - book * size


@_compiled
def _merge(
    pair: Array, chosen: Array, options: Array, gains: Array, left: int, span: int, have: int, keep: int
) -> None:
    """Join the options of two neighbouring groups of `span` codebooks, keeping the best `keep` pairs.

    options[book, i] is that codebook's centre in its group's i-th option; gains[first book, i] is
    what that option alone adds to the error.
    """
    right = left + span
    best, labels = np.full(keep, np.inf, np.float32), np.zeros(keep, np.int64)
    cross = np.empty(have, np.float32)
    for i in range(have):
        cross[:] = 0
        for a in range(left, right):
            if options[a, i] != chosen[a]:
                new, old = pair[options[a, i]], pair[chosen[a]]
                for b in range(right, right + span):
                    unchanged = new[chosen[b]] - old[chosen[b]]
                    for j in range(have):
                        cross[j] += new[options[b, j]] - old[options[b, j]] - unchanged
        for j in range(have):
            gain = gains[left, i] + gains[right, j] + cross[j]
            if gain < best[-1]:
                _offer(best, labels, gain, i * have + j)
    for book in range(left, right + span):
        former = options[book, :have].copy()
        for slot in range(keep):
            options[book, slot] = former[labels[slot] // have if book < right else labels[slot] % have]
    for slot in range(keep):
        gains[left, slot] = best[slot]


@_compiled
def refine(unary: Array, pair: Array, size: int, codes: Array) -> None:
    """Improve `codes` by changing many codebooks at once: each one's best changes, merged pairwise."""
    books = codes.shape[1]
    row, chosen = np.empty(size, np.float32), np.empty(books, np.int64)
    options = np.zeros((books, _MOST_CHANGES_KEPT), np.int64)
    gains = np.zeros((books, _MOST_CHANGES_KEPT), np.float32)
    for frame in range(len(codes)):
        for book in range(books):
            chosen[book] = book * size + codes[frame, book]
        for _ in range(_MAX_REFINEMENTS):
            for book in range(books):
                _costs_given(unary[frame], pair, chosen, books, book, row)
                best, labels = gains[book, :_CHANGES_KEPT], options[book, :_CHANGES_KEPT]
                best[:] = np.inf
                now = row[chosen[book] - book * size]
                for k in range(size):
                    if row[k] - now < best[-1]:
                        _offer(best, labels, row[k] - now, book * size + k)
            span, have = 1, _CHANGES_KEPT
            while span < books:
                keep = 1 if 2 * span == books else _CHANGES_KEPT if span == 1 else min(_MOST_CHANGES_KEPT, 16 * span)
                for left in range(0, books, 2 * span):
                    _merge(pair, chosen, options, gains, left, span, have, keep)
                span, have = 2 * span, keep
            if not gains[0, 0] < 0:
                break
            for book in range(books):
                chosen[book] = options[book, 0]
        for book in range(books):
            codes[frame, book] = chosen[book] - book * size


@_compiled
def add_by_centre(frames: Array, codes: Array, size: int, sums: Array) -> None:
    """Add each frame to the row of `sums` of each centre that it chose."""
    for frame in range(len(frames)):
        for book in range(codes.shape[1]):
            total, values = sums[book * size + codes[frame, book]], frames[frame]
            for d in range(len(values)):
                total[d] += values[d]
