"""What became of a recording. Light enough for planning."""

from typing import Literal

import msgspec

from khumbu.corpora.corpus import Segment

GIVEN = "given"  # as a text's source
NO_SPEECH = "no speech"


class LeftOut(msgspec.Struct, array_like=True):
    kind: Literal["audio", "text"]
    start: float  # in seconds, or for text in lines from 1
    end: float
    why: str
    text: str = ""
    words: int = 0


class Outcome(msgspec.Struct, omit_defaults=True):
    """Its segments and its audio that is left out cover it exactly, unless it has a fault."""

    segments: list[Segment] = []
    left_out: list[LeftOut] = []
    fault: str | None = None
