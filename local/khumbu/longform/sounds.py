"""What is heard in a recording, in order: words, and sound that may be in no segment."""

import math
from dataclasses import dataclass


@dataclass(slots=True)
class Sound:
    start: int
    end: int
    text: str = ""
    fault: str = ""  # why it is no word to keep
    spoken: str = ""  # if not as it is written
    is_spaced: bool = True  # from the word before it
    follows: bool = True  # whether it may be in one segment with that one
    weight: int = 1
    cost: float = 0.0  # in nats, over all of its weight
    place: int = -1  # in the script
    speaker: str | None = None
    language: str | None = None

    @property
    def confidence(self) -> float:
        return math.exp(-self.cost / self.weight)
