"""Where there is speech, by the Silero voice activity detector."""

import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps

from khumbu.arrays import Floats
from khumbu.longform.recognition import RATE, TICKS, Recognition, RecognizedWord, levels_of
from khumbu.longform.recognizer import samples_between

SAMPLES_A_TICK = RATE // TICKS
_OPTIONS = VadOptions(min_silence_duration_ms=100, speech_pad_ms=0, max_speech_duration_s=28)
_BORDER_SECONDS, _QUIET_TICKS = 10, 30
_OVER_THE_NOISE, _UNDER_THE_SPEECH = 10, 35  # dB

Span = tuple[int, int]


def speech_in(samples: Floats) -> list[Span]:
    found = get_speech_timestamps(samples, _OPTIONS) if len(samples) else []
    return [(each["start"] // SAMPLES_A_TICK, each["end"] // SAMPLES_A_TICK) for each in found]


def spoken_span(samples: Floats) -> tuple[float, float] | None:
    """In seconds. The detector misses weak sounds at a word's edge and short words, so loud frames nearby count too."""
    if not (found := speech_in(samples)):
        return None
    levels = Recognition(levels_of(samples)).decibels
    first, last = found[0][0], found[-1][1]
    noise = np.median(around) if len(around := np.r_[levels[:first], levels[last:]]) > _QUIET_TICKS else -np.inf
    sounding = np.flatnonzero(levels > max(noise + _OVER_THE_NOISE, np.percentile(levels, 95) - _UNDER_THE_SPEECH))
    for tick in sounding[::-1]:
        first = int(tick) if 0 < first - tick <= _QUIET_TICKS else first
    for tick in sounding + 1:
        last = int(tick) if 0 < tick - last <= _QUIET_TICKS else last
    return first / TICKS, last / TICKS


def between_pauses(path: str, start: int, end: int | None) -> tuple[bytes, int, Floats]:
    """A stretch's levels. Then its first tick and its samples, with its borders moved to where no word is."""
    first = max(0, start - _BORDER_SECONDS)
    samples = samples_between(path, first, end and end + _BORDER_SECONDS)
    own = samples[(start - first) * RATE : end and (end - first) * RATE]
    low, high = start and _quietest_near(path, start), end and _quietest_near(path, end)
    moved = slice(low * SAMPLES_A_TICK - first * RATE, high and high * SAMPLES_A_TICK - first * RATE)
    return levels_of(own), low, samples[moved]


def _quietest_near(path: str, second: int) -> int:
    """From a reading of its own, so that both neighbours find the same."""
    levels = Recognition(levels_of(samples_between(path, second - _BORDER_SECONDS, second + _BORDER_SECONDS))).decibels
    quietest = int(np.convolve(levels, np.ones(_QUIET_TICKS), "valid").argmin())
    return (second - _BORDER_SECONDS) * TICKS + quietest + _QUIET_TICKS // 2


class SpeechDetector:
    """Its words are stretches of speech, without a text."""

    def recognize(self, path: str, start: int, end: int | None, language: str) -> Recognition:
        levels, first, samples = between_pauses(path, start, end)
        return Recognition(
            levels, words=[RecognizedWord("", first + low, first + high) for low, high in speech_in(samples)]
        )
