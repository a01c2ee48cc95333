"""A few seconds from anywhere in a recording, for listening."""

import io
import threading
from functools import lru_cache

import numpy as np
import soundfile

from khumbu.arrays import Floats
from khumbu.audio.files import at_rate
from khumbu.audio.mp3 import Excerpt
from khumbu.audio.skipping import SkippingFile

_OPEN_FILES, RUN_IN_SECONDS = 32, 1


class Excerpts:
    """The stages decode an MP3 from its start, to get the same bits each time. The ear needs only a run-in.

    Files stay open, since the decoder of an MP3 without an index learns where its frames are on the first seek.
    """

    def __init__(self) -> None:
        self._opened, self._lock = lru_cache(_OPEN_FILES)(SkippingFile), threading.Lock()

    def samples(self, path: str, start: float, end: float, rate: int, excerpt: Excerpt | None = None) -> Floats:
        if excerpt:
            samples, own_rate = soundfile.read(io.BytesIO(excerpt.read(path)), dtype="float32")
            first, last = (round(at * own_rate) - excerpt.first_sample for at in (start, end))
            samples = samples[first:last]
        else:
            samples, own_rate = self._by_seeking(path, start, end)
        return np.concatenate(list(at_rate(iter([samples]), own_rate, rate)))

    def _by_seeking(self, path: str, start: float, end: float) -> tuple[Floats, int]:
        with self._lock:
            file, blocks = self._opened(path), [np.zeros(0, np.float32)]
            first, last = round(start * file.samplerate), round(end * file.samplerate)
            run_in = 0 if file.seeks_exactly else min(first, RUN_IN_SECONDS * file.samplerate)
            file.jump(at := first - run_in)
            while at < last and len(block := file.mono(last - at)):
                blocks.append(block)
                at += len(block)
        return np.concatenate(blocks)[run_in:], file.samplerate
