"""How far apart embeddings of one voice lie, and those of two. Each model has its own scale, so the audio must tell."""

from typing import NamedTuple

import numpy as np

from khumbu.arrays import Array, Floats

_LEAST_PAIRS = 3
_SHARE_OF_THE_GAP = 0.4  # from one voice's distance to that of two, at which the threshold lies
_LEAST_GAP = 1.0  # as a share of one voice's distance. Narrower gaps come from pairs that are really one voice.
_LENIENCE = 1.6
_WITHOUT_PAIRS = 0.3


class Pairs(NamedTuple):
    """Cosine distances between neighbouring pieces, which the segmentation model takes for one voice or for two."""

    same: list[float]
    different: list[float]

    @staticmethod
    def among(vectors: Floats, tracks: Array) -> "Pairs":
        distances, are_same = 1 - (vectors[:-1] * vectors[1:]).sum(1), tracks[:-1] == tracks[1:]
        return Pairs(distances[are_same].tolist(), distances[~are_same].tolist())


class Scale(NamedTuple):
    within: float  # the usual distance between two pieces of one voice
    gap: float  # how much further apart two voices usually are

    @staticmethod
    def of(pairs: Pairs, strangers: list[float] | None = None) -> "Scale":
        """`strangers` are distances between pieces that are drawn at random, and so are mostly of two voices."""
        within = max(float(np.median(pairs.same)), 1e-3) if pairs.same else _WITHOUT_PAIRS
        different = np.median(pairs.different) if len(pairs.different) >= _LEAST_PAIRS else 0
        return Scale(within, max(float(max(different, np.median(strangers or [0]))) - within, _LEAST_GAP * within))

    @property
    def lenient(self) -> "Scale":
        """The distances of a cluster of few pieces are unsure, so it may join a voice from further away."""
        return self._replace(gap=_LENIENCE * self.gap)

    @property
    def threshold(self) -> float:
        """Of `Clusters.distances`, below which two are one voice."""
        return _SHARE_OF_THE_GAP * self.gap
