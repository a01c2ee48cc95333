"""The voices of one recording, from its pieces' embeddings. They depend on that recording alone."""

from typing import NamedTuple

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.speakers.clustering import Clusters, cluster
from khumbu.speakers.scale import Pairs, Scale
from khumbu.speakers.turns import OVERLAP, UNSURE, Turn

LEAST_TICKS, _USUAL_TICKS = 100, 130  # of a piece that can found a voice, and of one that counts as 1
_LEAST_PIECES, _PIECES_OF_A_MONOLOGUE, _ROUNDS = 3, 40, 10
# Costs, where 1 is that of giving a usual piece to the wrong voice.
_CHANGE_IN_A_PAUSE, _CHANGE_WITHOUT_ONE, _STAYING_AT_A_CHANGE, _A_STRANGER = 0.15, 0.4, 0.1, 0.85
_A_FEW = 0.05  # of the main voice's pieces. So few that are like it are its own, as when a part is acted.
_LEAST_PAUSE, _LEAST_LEAD = 10, 0.25


class Voices(NamedTuple):
    turns: list[Turn]  # with the voices' numbers
    clusters: Clusters
    pairs: Pairs


def voices_of(pieces: list[Turn], vectors: Floats, count: int | None = None) -> Voices:
    """`vectors` has a row for each piece that is no overlap. `count` is how many voices there are, if that is known."""
    starts, ends, tracks = np.array([each for each in pieces if each.voice != OVERLAP], int).reshape(-1, 3).T
    if not (are_usable := vectors.any(1)).any():
        return Voices(
            [each._replace(voice=min(each.voice, UNSURE)) for each in pieces],
            Clusters.each_of(vectors[:0]),
            Pairs([], []),
        )
    are_long = are_usable & (ends - starts >= LEAST_TICKS)
    pairs = Pairs.among(vectors[are_long], tracks[are_long])
    are_long = are_long if are_long.any() else are_usable
    scale, each = Scale.of(pairs), Clusters.each_of(vectors[are_long])
    if count == 1:
        found, labels = each.merged(np.zeros(len(each.counts), int)), np.zeros(len(starts), int)
    else:
        found = _founders(each, scale, count)
        weights, pauses = ((ends - starts) / _USUAL_TICKS) * are_usable, starts[1:] - ends[:-1] >= _LEAST_PAUSE
        costs = Clusters.each_of(vectors).distances(found, scale) / scale.gap
        # A short piece is far from every voice, so it cannot show that it is a stranger's.
        stranger = np.where(are_long, _A_STRANGER if count is None else np.inf, costs.min(1) + _LEAST_LEAD)
        changes = np.where(pauses, _CHANGE_IN_A_PAUSE, _CHANGE_WITHOUT_ONE)
        # In a monologue, an odd stretch is more likely acted than another person's.
        is_monologue = len(found.counts) == 1 and found.counts[0] >= _PIECES_OF_A_MONOLOGUE
        changes[tracks[1:] != tracks[:-1]] = 0 if is_monologue else -_STAYING_AT_A_CHANGE
        labels = _cheapest(np.c_[costs, stranger] * weights[:, None], changes)
        labels = _without_doubtful_ones(labels, costs, ~pauses & (changes > 0))
        is_a_stranger = (costs.min(1) > _A_STRANGER) & (2 * (ends - starts) >= LEAST_TICKS)
        are_far = is_a_stranger if is_monologue else costs.min(1) > _LEAST_LEAD
        labels[_interjections(labels, tracks, weights, are_far)] = UNSURE
    numbers = iter(labels.tolist())
    turns = [each if each.voice == OVERLAP else each._replace(voice=next(numbers)) for each in pieces]
    return Voices(turns, found, pairs)


def _founders(pieces: Clusters, scale: Scale, count: int | None) -> Clusters:
    """The clusters that are large enough to be voices, the largest first."""
    found = pieces.merged(cluster(pieces, scale))
    found = found.at(np.argsort(-found.counts, kind="stable"))
    if count is None:
        found = found.at(slice(max(1, np.count_nonzero(found.counts >= _LEAST_PIECES))))
        is_near = found.distances(found.at([0]), scale)[:, 0] < scale.lenient.threshold
        return found.at(~is_near | (found.counts >= _A_FEW * found.counts[0]))
    if np.count_nonzero(found.counts >= _LEAST_PIECES) < count and len(found.counts) < len(pieces.counts):
        return _founders(pieces, scale._replace(gap=scale.gap - scale.within / 4), count)
    found = found.at(slice(count))
    for _ in range(_ROUNDS):
        found = pieces.merged(np.unique(pieces.distances(found, scale).argmin(1), return_inverse=True)[1])
    return found


def _cheapest(costs: Array, changes: Array) -> Array:
    """Viterbi's path. `changes` has the cost of a change before each piece but the first."""
    totals, came_from, states = costs[0], [], np.arange(costs.shape[1])
    for own, change in zip(costs[1:], changes, strict=True):
        best, second = np.argsort(totals)[:2]
        other = np.where(states == best, second, best)
        came_from.append(np.where(totals <= totals[other] + change, states, other))
        totals = np.minimum(totals, totals[other] + change) + own
    path = [totals.argmin()]
    for earlier in reversed(came_from):
        path.append(earlier[path[-1]])
    return np.array(path[::-1])


def _without_doubtful_ones(labels: Array, costs: Array, are_joined: Array) -> Array:
    """A piece beside a change may hold both voices: if it fits them about equally, or if no pause marks the change."""
    are_strangers = labels == costs.shape[1]
    are_doubtful = are_strangers.copy()
    for at in np.flatnonzero((labels[1:] != labels[:-1]) & ~are_strangers[1:] & ~are_strangers[:-1]):
        leads = [costs[own, labels[other]] - costs[own, labels[own]] for own, other in ((at, at + 1), (at + 1, at))]
        are_doubtful[at : at + 2] |= np.less(leads, _LEAST_LEAD)
        are_doubtful[at + int(np.argmin(leads))] |= are_joined[at]
    return np.where(are_doubtful, UNSURE, labels)


def _interjections(labels: Array, tracks: Array, weights: Array, are_far: Array) -> Array:
    """Brief tracks beside another track of the same voice. Their embeddings are too unsure to overrule the change."""
    firsts = np.flatnonzero(np.diff(tracks, prepend=-1))
    ends = np.r_[firsts[1:], len(tracks)]
    is_overruled = np.r_[False, labels[firsts[1:]] == labels[firsts[1:] - 1], False]
    are_brief = np.add.reduceat(weights, firsts) < _LEAST_PIECES
    are_far = np.logical_and.reduceat(are_far, firsts)
    found: Array = np.repeat(are_brief & are_far & (is_overruled[:-1] | is_overruled[1:]), ends - firsts)
    return found
