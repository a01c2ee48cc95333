"""Finding the rows of a table that are the same audio, in about linear time."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from khumbu.arrays import Array
from khumbu.audio.fingerprint import BYTES, Print
from khumbu.storage.disk_table import DiskTable

# A spread of 0 stands for no fingerprint.
PRINT = np.dtype([("bits", "u1", (2, BYTES)), ("centre", "<f4"), ("spread", "<f4")])
# The share of bits in which copies may differ. Two takes of one word are more alike than those of a sentence.
_MOST_APART, _MOST_APART_IF_SHORT, _SHORT_SPREAD = 0.2, 0.15, 0.4
_MOST_SPREAD_RATIO = 1.25
_ORDERS, _STEPS, _FIRST_LOOK = 48, (1, 2, 3, 4), 0.33
_PAIRS_AT_ONCE = 1 << 18
_ONES = np.array([value.bit_count() for value in range(1 << 16)], np.uint16)

Links = tuple[Array, Array]


def as_row(found: Print | None) -> bytes:
    if found is None:
        return bytes(PRINT.itemsize)
    return found.bits + found.faster + np.array([found.centre, found.spread], "<f4").tobytes()


def classes(count: int, links: Iterable[Links]) -> Array:
    """A number for each row, the same for those that any chain of links joins."""
    labels = np.arange(count, dtype=np.int32)
    for first, second in links:
        labels = _joined(labels, first, second)
    return labels


def _joined(labels: Array, first: Array, second: Array) -> Array:
    if not len(first):
        return labels
    graph = coo_array((np.ones(len(first), bool), (labels[first], labels[second])), shape=(len(labels), len(labels)))
    joined: Array = connected_components(graph, directed=False)[1][labels]
    return joined


def equal(keys: Array) -> Links:
    """A key of 0 equals nothing."""
    keys = keys[order := np.argsort(keys, kind="stable").astype(np.int32)]
    same = (keys[1:] == keys[:-1]) & (keys[1:] != 0)
    return order[:-1][same], order[1:][same]


def alike(prints: DiskTable) -> Links:
    """Copies share most bits, so in some of many orders by a few of their bytes they come side by side.

    Each row has two fingerprints, so the owner of a fingerprint is half its number.
    """
    spreads, labels = prints["spread"], np.arange(len(prints), dtype=np.int32)
    for first, second in _neighbours(prints, np.repeat(spreads != 0, 2)):
        unlinked = labels[first // 2] != labels[second // 2]
        first, second = first[unlinked], second[unlinked]
        least, most = np.sort([spreads[first // 2], spreads[second // 2]], 0)
        limit = np.where(least < _SHORT_SPREAD, _MOST_APART_IF_SHORT, _MOST_APART)
        apart = _apart(*np.split(_bits_of(prints, np.r_[first, second]), 2))
        same = (apart <= limit) & (most <= _MOST_SPREAD_RATIO * least)
        labels = _joined(labels, first[same] // 2, second[same] // 2)
    return equal(labels + 1)


def _neighbours(prints: DiskTable, exist: Array) -> Iterator[Links]:
    """Those of each order that pass a first look at an eighth of their bits, some at a time."""

    def words(columns: Array) -> Array:
        found = np.empty(len(exist), "<u8")
        for first, bits in prints.pieces("bits"):
            found[2 * first : 2 * (first + len(bits))] = _word(bits.reshape(-1, BYTES), columns)
        return found

    eighths = words(np.arange(4, BYTES, 8) + np.arange(8) % 2)
    for number in range(_ORDERS if exist.any() else 0):
        order = np.argsort(words((11 * number + (2 * (number // 4) + 5) * np.arange(8)) % BYTES)).astype(np.int32)
        order, held = order[exist[order]], list[Array]()
        for at in range(0, len(order), _PAIRS_AT_ONCE):
            ordered = eighths[own := order[at : at + _PAIRS_AT_ONCE + max(_STEPS)], None]
            for step in _STEPS:
                near = np.flatnonzero(_apart(ordered[:-step], ordered[step:]) <= _FIRST_LOOK)
                held.append(np.stack([own[near], own[near + step]]))
            if at + _PAIRS_AT_ONCE >= len(order) or sum(each.shape[1] for each in held) > _PAIRS_AT_ONCE // 2:
                pairs, held = np.concatenate(held, 1), []
                yield pairs[0], pairs[1]


def _bits_of(prints: DiskTable, numbers: Array) -> Array:
    found, order = np.empty((len(numbers), BYTES), np.uint8), np.argsort(numbers)
    numbers = numbers[order]
    for first, bits in prints.pieces("bits") if len(numbers) else ():
        own = slice(*np.searchsorted(numbers, [2 * first, 2 * (first + len(bits))]))
        found[order[own]] = bits.reshape(-1, BYTES)[numbers[own] - 2 * first]
    return found


def _word(bits: Array, columns: Array) -> Array:
    return np.ascontiguousarray(bits.take(columns, 1)).view("<u8")[:, 0]


def _apart(first: Array, second: Array) -> Array:
    differing = _ONES[(first ^ second).view("<u2")]
    share: Array = np.einsum("ij->i", differing) / (16 * differing.shape[1])
    return share
