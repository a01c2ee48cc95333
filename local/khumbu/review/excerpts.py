"""A few seconds from anywhere in a recording, for listening."""

import threading
from functools import lru_cache

import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.files import at_rate
from khumbu.audio.skipping import SkippingFile

_OPEN_FILES, _RUN_IN_SECONDS = 32, 1


class Excerpts:
    """The stages decode an MP3 from its start, to get the same bits each time. The ear needs only a run-in.

    Files stay open, since an MP3's decoder learns where its frames are on the first seek.
    """

    def __init__(self) -> None:
        self._opened, self._lock = lru_cache(_OPEN_FILES)(SkippingFile), threading.Lock()

    def samples(self, path: str, start: float, end: float, rate: int) -> Floats:
        with self._lock:
            file, blocks = self._opened(path), [np.zeros(0, np.float32)]
            first, last = round(start * file.samplerate), round(end * file.samplerate)
            run_in = 0 if file.seeks_exactly else min(first, _RUN_IN_SECONDS * file.samplerate)
            file.jump(at := first - run_in)
            while at < last and len(block := file.mono(last - at)):
                blocks.append(block)
                at += len(block)
        return np.concatenate(list(at_rate(iter([np.concatenate(blocks)[run_in:]]), file.samplerate, rate)))
