"""Who speaks when. Light enough for planning."""

from typing import NamedTuple

RATE, TICKS = 16000, 100  # a second; all times here are in ticks
SAMPLES_A_TICK = RATE // TICKS
OVERLAP, UNSURE = -1, -2  # in place of a voice's number


class Turn(NamedTuple):
    """Some speech without a pause."""

    start: int
    end: int
    voice: int
