"""Agglomerative clustering of embeddings, in blocks of near ones, so that no step compares all pairs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from khumbu.arrays import Array, Floats
from khumbu.speakers.scale import Scale

_BLOCK, _MOST_ROUNDS, _QUIET_ROUNDS = 1000, 40, 4
_WIDEST_VOICE = 1.4  # times the usual distance within one


class Clusters(NamedTuple):
    sums: Floats  # of the pieces' embeddings
    counts: Floats

    @staticmethod
    def each_of(vectors: Floats) -> "Clusters":
        return Clusters(vectors, np.ones(len(vectors), np.float32))

    def at(self, places: Array | slice | list[int]) -> "Clusters":
        return Clusters(self.sums[places], self.counts[places])

    def merged(self, labels: Array) -> "Clusters":
        members = _members(labels)
        return Clusters(members @ self.sums, members @ self.counts)

    @property
    def means(self) -> Floats:
        means: Floats = self.sums / self.counts[:, None]
        return means

    def spreads(self, scale: Scale) -> Floats:
        """The mean distance between each one's own pieces. With few pieces, that of a usual voice weighs in."""
        total = self.counts - np.square(self.sums).sum(1) / self.counts
        spreads: Floats = np.minimum((total + 2 * scale.within) / (self.counts + 1), _WIDEST_VOICE * scale.within)
        return spreads

    def distances(self, others: "Clusters", scale: Scale) -> Floats:
        """The mean distance between two clusters' pieces, less that within them. It is about 0 for one voice."""
        distances: Floats = self.means @ -others.means.T
        distances += (1 - self.spreads(scale) / 2)[:, None]
        distances -= others.spreads(scale) / 2
        return distances


def _members(labels: Array) -> csr_array:
    return csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))


def cluster(clusters: Clusters, scale: Scale, groups: Array | None = None) -> Array:
    """A number from 0 for each. Two that have the same number in `groups`, other than 0, are never put together."""
    labels, rng, quiet = np.arange(len(clusters.counts)), np.random.default_rng(0), 0
    groups = np.zeros(len(labels), int) if groups is None else groups
    in_groups = _members(groups).T.tocsr()[:, 1:] if len(labels) else None
    for _ in range(_MOST_ROUNDS if len(labels) else 0):
        count = len(joined := np.arange(len(clusters.counts)))
        for block in _blocks(clusters.means, np.arange(count), rng):
            are_apart = (in_groups[block] @ in_groups[block].T).toarray() > 0  # type: ignore[index]
            joined[block] = block[_agglomerated(clusters.at(block), scale, are_apart)]
        joined = np.unique(joined, return_inverse=True)[1]
        labels, clusters, in_groups = joined[labels], clusters.merged(joined), _members(joined) @ in_groups
        quiet = quiet + 1 if len(clusters.counts) == count else 0
        if count <= _BLOCK or quiet == _QUIET_ROUNDS:
            break
    return labels


def _blocks(means: Floats, places: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Halves them along a direction in which they vary much, until the parts are small. Each round has other parts."""
    if len(places) <= _BLOCK:
        yield places
        return
    sample = means[rng.choice(places, _BLOCK // 4, replace=False)]
    sample -= sample.mean(0)
    direction = sample.T @ (sample @ sample[0])
    for half in np.array_split(places[np.argsort(means[places] @ direction)], 2):
        yield from _blocks(means, half, rng)


def _agglomerated(clusters: Clusters, scale: Scale, are_apart: Array) -> Array:
    """For each, the place of the first in its cluster. All that are each other's nearest are merged at once."""
    sums, counts = clusters
    leaders, left = np.arange(len(counts)), np.arange(len(counts))
    np.fill_diagonal(are_apart, True)
    while True:
        distances = Clusters(sums, counts).distances(Clusters(sums, counts), scale)
        distances = np.maximum(distances, distances.T)  # which rounding would leave unequal
        distances[are_apart] = np.inf
        nearest, own = distances.argmin(1), np.arange(len(left))
        first = own[(nearest[nearest] == own) & (own < nearest) & (distances[own, nearest] < scale.threshold)]
        if not len(first):
            return leaders
        second, renamed = nearest[first], np.arange(len(leaders))
        renamed[left[second]] = left[first]
        for array in (sums, counts, are_apart, are_apart.T):
            array[first] += array[second]
        stay = np.delete(own, second)
        leaders, left, sums, counts = renamed[leaders], left[stay], sums[stay], counts[stay]
        are_apart = are_apart[np.ix_(stay, stay)]
