"""Seeded subsets by hours. Each is a start of one order of the cuts, so it lies within any larger one."""

from collections.abc import Iterable

import msgspec

from khumbu.digests import rank
from khumbu.manifests import Cut
from khumbu.storage.database import database

_NO_SPEAKER = (None, "", "N/A")
_RUNNING = "SELECT *, SUM(seconds) OVER ({} ORDER BY place) AS total FROM cuts"


class Limits(msgspec.Struct):
    """The first places in the order that are left out."""

    seed: int = 0
    of_all: int | None = None
    of_speakers: dict[str, int] = {}

    def why_not(self, cut: Cut) -> str | None:
        if self.of_all is None and not self.of_speakers:
            return None
        place = _place(cut, self.seed)
        if place >= self.of_speakers.get(_speaker(cut), place + 1):
            return "over --max-hours-per-speaker"
        return "over --max-hours" if self.of_all is not None and place >= self.of_all else None


def limits_for(cuts: Iterable[Cut], seed: int, hours: float | None, hours_a_speaker: float | None) -> Limits:
    """The cuts are sorted on disk."""
    limits = Limits(seed)
    with database() as db:
        db.execute("CREATE TABLE cuts (speaker TEXT, place INTEGER, seconds REAL)")
        db.executemany("INSERT INTO cuts VALUES (?, ?, ?)", ((_speaker(c), _place(c, seed), c.duration) for c in cuts))
        if hours_a_speaker is not None:
            query = f"SELECT speaker, MIN(place) FROM ({_RUNNING.format('PARTITION BY speaker')}) WHERE total > ?"
            limits.of_speakers = dict(db.execute(f"{query} GROUP BY speaker", (3600 * hours_a_speaker,)))
            db.create_function("is_over", 2, lambda speaker, at: at >= limits.of_speakers.get(speaker, at + 1))
            db.execute("DELETE FROM cuts WHERE is_over(speaker, place)")
        if hours is not None:
            query = f"SELECT MIN(place) FROM ({_RUNNING.format('')}) WHERE total > ?"
            (limits.of_all,) = db.execute(query, (3600 * hours,)).fetchone()
    return limits


def _place(cut: Cut, seed: int) -> int:
    """Apart from the order of shuffling, and within SQLite's integers."""
    return rank(f"subset {cut.id}", seed) >> 1


def _speaker(cut: Cut) -> str:
    speaker = cut.supervisions[0].speaker
    return f"recording {cut.recording.id}" if speaker in _NO_SPEAKER else str(speaker)
