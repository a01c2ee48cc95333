"""Finding the rows of a table that are the same audio, in about linear time."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from khumbu.arrays import Array
from khumbu.audio.fingerprint import BYTES, Print

# A spread of 0 stands for no fingerprint.
PRINT = np.dtype([("bits", "u1", (2, BYTES)), ("centre", "<f4"), ("spread", "<f4")])
# The share of bits in which copies may differ. Two takes of one word are more alike than those of a sentence.
_MOST_APART, _MOST_APART_IF_SHORT, _SHORT_SPREAD = 0.2, 0.15, 0.4
_MOST_SPREAD_RATIO = 1.25
_ORDERS, _STEPS, _FIRST_LOOK = 48, (1, 2, 3, 4), 0.33
_ONES = np.array([value.bit_count() for value in range(1 << 16)], np.uint16)

Links = tuple[Array, Array]


def as_row(found: Print | None) -> bytes:
    if found is None:
        return bytes(PRINT.itemsize)
    return found.bits + found.faster + np.array([found.centre, found.spread], "<f4").tobytes()


def classes(count: int, *links: Links) -> Array:
    """A number for each row, the same for those that any chain of links joins."""
    first, second = (np.concatenate([np.zeros(0, int), *(pair[side] for pair in links)]) for side in (0, 1))
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    labels: Array = connected_components(graph, directed=False)[1]
    return labels


def equal(keys: Array) -> Links:
    """A key of 0 equals nothing."""
    order = np.argsort(keys, kind="stable")
    same = (keys[order[1:]] == keys[order[:-1]]) & (keys[order[1:]] != 0)
    return order[:-1][same], order[1:][same]


def alike(prints: Array) -> Links:
    """Copies share most bits, so in some of many orders by a few of their bytes they come side by side."""
    rows = np.flatnonzero(prints["spread"])
    bits, owners = prints["bits"][rows].reshape(-1, BYTES), np.repeat(rows, 2)
    spreads, labels = prints["spread"][owners], np.arange(len(prints))
    for first, second in _neighbours(bits):
        unlinked = labels[owners[first]] != labels[owners[second]]
        first, second = first[unlinked], second[unlinked]
        least, most = np.minimum(spreads[first], spreads[second]), np.maximum(spreads[first], spreads[second])
        limit = np.where(least < _SHORT_SPREAD, _MOST_APART_IF_SHORT, _MOST_APART)
        same = (_apart(bits[first], bits[second]) <= limit) & (most <= _MOST_SPREAD_RATIO * least)
        if same.any():
            labels = classes(len(prints), (labels[owners[first[same]]], labels[owners[second[same]]]))[labels]
    return equal(labels + 1)


def _neighbours(bits: Array) -> Iterator[Links]:
    """Those of each order that pass a first look at an eighth of their bits."""
    eighths = _word(bits, np.arange(4, BYTES, 8) + np.arange(8) % 2)
    for number in range(_ORDERS if len(bits) else 0):
        order = np.argsort(_word(bits, (11 * number + (2 * (number // 4) + 5) * np.arange(8)) % BYTES))
        ordered = eighths[order, None]
        near = [np.flatnonzero(_apart(ordered[:-step], ordered[step:]) <= _FIRST_LOOK) for step in _STEPS]
        yield order[np.concatenate(near)], order[np.concatenate([at + n for at, n in zip(near, _STEPS, strict=True)])]


def _word(bits: Array, columns: Array) -> Array:
    return np.ascontiguousarray(bits.take(columns, 1)).view("<u8")[:, 0]


def _apart(first: Array, second: Array) -> Array:
    differing = _ONES[(first ^ second).view("<u2")]
    share: Array = np.einsum("ij->i", differing) / (16 * differing.shape[1])
    return share
