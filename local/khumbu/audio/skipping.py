"""An audio file that is entered anywhere."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.files import BLOCK_SAMPLES, AudioFile, BadAudio
from khumbu.audio.opus import OpusStream

STRETCH_SECONDS, _RUN_IN_SECONDS = 30, 1


class SkippingFile(AudioFile):
    """Mono Opus too can be entered anywhere, and gives the same samples however it was reached.

    An Opus decoder remembers, faintly, all that it has read. So it starts afresh a little before
    fixed places in the file, whether it arrives there by reading or by a jump.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._is_opus = self.subtype == "OPUS" and self.channels == 1
        self._stretch = STRETCH_SECONDS * self.samplerate
        self._position = self._stretch_end = 0
        self._blocks: Iterator[Floats] = iter(())
        self._ahead: Floats = np.zeros(0, np.float32)

    @property
    def seeks_exactly(self) -> bool:
        return self._is_opus or super().seeks_exactly

    def mono(self, count: int) -> Floats:
        if not self._is_opus:
            return super().mono(count)
        if self._position == self._stretch_end < self.frames:
            self._start_stretch(self._position)
        count = min(count, self._stretch_end - self._position)
        parts, held = [self._ahead], len(self._ahead)
        while held < count and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            held += len(block)
        samples, self._ahead = np.split(np.concatenate(parts), [count])
        self._position += len(samples)
        return samples

    def jump(self, sample: int) -> None:
        if not self._is_opus:
            return super().jump(sample)
        if not self._position <= sample < self._stretch_end:
            self._start_stretch(min(sample, self.frames) // self._stretch * self._stretch)
        while self._position < sample:
            if not len(self.mono(min(BLOCK_SAMPLES, sample - self._position))):
                raise BadAudio("the audio is truncated or damaged")
        return None

    def _start_stretch(self, start: int) -> None:
        self._position, self._stretch_end = start, min(start + self._stretch, self.frames)
        self._blocks, self._ahead = self._opus.blocks(start, _RUN_IN_SECONDS * self.samplerate), self._ahead[:0]

    @cached_property
    def _opus(self) -> OpusStream:
        return OpusStream(self.descriptor, self.samplerate)
