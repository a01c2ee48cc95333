#!/usr/bin/env python3
"""With --normalize-loudness: bring each cut to one loudness, into data/normalize_loudness/ and for all later stages."""

from typing import Any

import khumbu
from khumbu import option, per_cut
from khumbu.settings import values as v

HIGHEST_PEAK = 10 ** (-1 / 20)  # the decibel to spare is for resampling, which can raise a peak
SILENT = -70  # LUFS


@per_cut(changes="audio", only_with="normalize_loudness")
def normalize_loudness(
    cut: Any,
    samples: Any,
    normalize_loudness: float | None = option(
        None, "bring each cut to this loudness in LUFS, such as -23", v.number(-60, 0)
    ),
) -> Any:
    """with --normalize-loudness: one loudness for all cuts"""
    from khumbu.scores.signal import integrated_loudness

    loudness = integrated_loudness(samples, cut.sampling_rate)
    if normalize_loudness is None or loudness <= SILENT:
        return None
    # A cut whose peaks would clip stays quieter than was asked for.
    return samples * min(10 ** ((normalize_loudness - loudness) / 20), HIGHEST_PEAK / abs(samples).max())


if __name__ == "__main__":
    khumbu.run_stage(normalize_loudness)
