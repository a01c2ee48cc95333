#!/usr/bin/env python3
"""With --trim-silence: shorten each cut to its speech, for all later stages. No audio is copied."""

from typing import Any

import khumbu
from khumbu import option, per_cut
from khumbu.settings import values as v

RATE = 16000


@per_cut(rate=RATE, changes="span", only_with="trim_silence", needs="faster_whisper")
def trim_silence(
    cut: Any,
    samples: Any,
    trim_silence: bool = option(False, "cut off the silence before and after each cut's speech"),
    trim_margin: float = option(0.1, "the seconds of that silence to keep on each side", v.number(0, 60)),
) -> tuple[float, float] | None:
    """with --trim-silence: shorten each cut to its speech"""
    from khumbu.longform.speech import spoken_span

    if not (span := spoken_span(samples)):
        return None
    return max(0.0, span[0] - trim_margin), min(cut.duration, span[1] + trim_margin)


if __name__ == "__main__":
    khumbu.run_stage(trim_silence)
