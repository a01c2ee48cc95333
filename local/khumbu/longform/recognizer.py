"""What the models that recognise a stretch have in common."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.files import BLOCK_SAMPLES, at_rate
from khumbu.audio.skipping import SkippingFile
from khumbu.longform.recognition import RATE, Recognition


class Recognizer(Protocol):
    def recognize(self, path: str, start: int, end: int | None, language: str) -> Recognition: ...


def samples_between(path: str, start: int, end: int | None) -> Floats:
    """In whole seconds, which are whole samples at every rate. It jumps there, in lossy files too."""

    def blocks(file: SkippingFile) -> Iterator[Floats]:
        left = (file.frames if end is None else end * file.samplerate) - start * file.samplerate
        while left > 0 and len(block := file.mono(min(BLOCK_SAMPLES, left))):
            left -= len(block)
            yield block

    with SkippingFile(path) as file:
        if start:
            file.jump(start * file.samplerate)
        return np.concatenate([np.zeros(0, np.float32), *at_rate(blocks(file), file.samplerate, RATE)])
