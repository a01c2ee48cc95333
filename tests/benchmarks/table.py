"""A row of the comparison, and how it is printed."""

from typing import NamedTuple


class Side(NamedTuple):
    speed: float  # times real time
    megabytes: int

    @staticmethod
    def of(timing, audio_seconds):
        return Side(audio_seconds / timing.seconds, timing.megabytes)

    def __str__(self):
        return f"{figure(self.speed)}x, {self.megabytes:,} MB"


class Row(NamedTuple):
    work: str
    peer_name: str
    peer: Side
    ours: Side
    must: float
    aim: float
    limit: float  # times real time
    result: str
    result_holds: bool

    @property
    def ratio(self):
        return self.ours.speed / self.peer.speed

    @property
    def holds(self):
        return self.result_holds and self.ratio >= self.must

    def __str__(self):
        ratio = f"**{figure(self.ratio)}**{'' if self.ratio >= self.must else ' (too slow)'}"
        result = self.result + ("" if self.result_holds else " (wrong)")
        targets = f"{self.must:g} / {self.aim:g}" if self.must else "none"
        cells = self.work, f"{self.peer_name}: {self.peer}", self.ours, ratio, targets
        return "| " + " | ".join(map(str, (*cells, f"{figure(self.limit)}x", result))) + " |"


HEADER = "| Work | Peer | khumbu | Ratio | Must / aim | Limit | Result |\n|-|-|-|-|-|-|-|"


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
