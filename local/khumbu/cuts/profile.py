"""A set's durations, speaking rates and speakers as a few counts, which stay small at any size."""

import numpy as np

from khumbu.arrays import Array
from khumbu.manifests import Supervision

SHORTEST_SECONDS, BINS_AN_OCTAVE, _DURATION_BINS = 1 / 32, 4, 80
_FASTEST = 40  # characters a second
_SPEAKERS_KEPT = 60


class Profile:
    def __init__(self) -> None:
        self._durations, self._rates = np.zeros(_DURATION_BINS, int), np.zeros(_FASTEST + 1, int)
        self._speakers: dict[str | None, float] = {}
        self._is_synthetic = False

    def add(self, supervisions: list[Supervision], texts: list[str | None]) -> None:
        seconds = np.array([each.duration for each in supervisions])
        lengths = np.array([len(text or "") for text in texts])
        _count(self._durations, BINS_AN_OCTAVE * np.log2(seconds / SHORTEST_SECONDS))
        _count(self._rates, (lengths / seconds)[lengths > 0])
        for each in supervisions:
            self._speakers[each.speaker] = self._speakers.get(each.speaker, 0.0) + each.duration
        self._is_synthetic |= (supervisions[0].custom or {}).get("synthetic") is True

    def facts(self) -> dict[str, object]:
        """Of many speakers, those at even steps from the most heard to the least."""
        known = sorted(((s, name) for name, s in self._speakers.items() if name not in (None, "", "N/A")), reverse=True)
        places = np.linspace(0, len(known) - 1, min(len(known), _SPEAKERS_KEPT)).round().astype(int)
        return {
            "durations": self._durations.tolist(),
            "rates": self._rates.tolist(),
            "speakers": len(known),
            "some_speakers": [(known[place][1], round(known[place][0], 1)) for place in places],
            "synthetic": self._is_synthetic,
        }


def _count(bins: Array, values: Array) -> None:
    bins += np.bincount(values.clip(0, len(bins) - 1).astype(int), minlength=len(bins))
