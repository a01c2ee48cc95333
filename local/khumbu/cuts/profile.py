"""A set's durations, speaking rates and speakers as a few counts, which stay small at any size."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from khumbu.arrays import Array
from khumbu.manifests import Supervision

SHORTEST_SECONDS, BINS_AN_OCTAVE, _DURATION_BINS = 1 / 32, 4, 80
_FASTEST = 40  # characters a second
_SPEAKERS_KEPT, _NO_SPEAKER = 60, (None, "", "N/A")


class Profile(msgspec.Struct):
    durations: list[int] = msgspec.field(default_factory=lambda: [0] * _DURATION_BINS)
    rates: list[int] = msgspec.field(default_factory=lambda: [0] * (_FASTEST + 1))
    speakers: dict[str, float] = {}
    is_synthetic: bool = False

    def add(self, supervisions: list[Supervision], texts: list[str | None]) -> None:
        seconds = np.array([each.duration for each in supervisions])
        lengths = np.array([len(text or "") for text in texts])
        self.durations = _with_counted(self.durations, BINS_AN_OCTAVE * np.log2(seconds / SHORTEST_SECONDS))
        self.rates = _with_counted(self.rates, (lengths / seconds)[lengths > 0])
        self._add_speakers([(each.speaker, each.duration) for each in supervisions if each.speaker not in _NO_SPEAKER])
        self.is_synthetic |= (supervisions[0].custom or {}).get("synthetic") is True

    def merge(self, other: "Profile") -> None:
        self.durations, self.rates = (
            np.add(self.durations, other.durations).tolist(),
            np.add(self.rates, other.rates).tolist(),
        )
        self._add_speakers(other.speakers.items())
        self.is_synthetic |= other.is_synthetic

    def _add_speakers(self, pairs: Iterable[tuple[Any, float]]) -> None:
        for name, seconds in pairs:
            self.speakers[name] = self.speakers.get(name, 0.0) + seconds

    def facts(self) -> dict[str, object]:
        """Of many speakers, those at even steps from the most heard to the least."""
        known = sorted(((round(s, 3), name) for name, s in self.speakers.items()), reverse=True)
        places = np.linspace(0, len(known) - 1, min(len(known), _SPEAKERS_KEPT)).round().astype(int)
        return {
            "durations": self.durations,
            "rates": self.rates,
            "speakers": len(known),
            "some_speakers": [(known[place][1], round(known[place][0], 1)) for place in places],
            "synthetic": self.is_synthetic,
        }


def _with_counted(bins: list[int], values: Array) -> list[int]:
    counts: list[int] = (bins + np.bincount(values.clip(0, len(bins) - 1).astype(int), minlength=len(bins))).tolist()
    return counts
