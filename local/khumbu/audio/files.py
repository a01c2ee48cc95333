"""Reading an audio file from front to back."""

import os
from collections.abc import Iterator

import numpy as np
import soundfile
import soxr

from khumbu.arrays import Floats

BLOCK_SAMPLES = 1 << 18


class BadAudio(Exception):
    """A fault of one file or cut. It is rejected with this message, and the stage goes on."""


class UnknownFormat(BadAudio):
    """libsndfile cannot open the file; ffmpeg might."""


class AudioFile(soundfile.SoundFile):
    def __init__(self, path: str, channel: int | None = None) -> None:
        # Opening it ourselves tells a failing disk or a lack of permission from a bad file.
        self.descriptor = os.open(path, os.O_RDONLY)
        try:
            super().__init__(self.descriptor, closefd=True)
        except soundfile.LibsndfileError as error:
            raise UnknownFormat(f"not readable as audio: {error.error_string.rstrip('.')}") from None
        self._channel = channel
        if channel is not None and channel >= self.channels:
            self.close()
            raise BadAudio(f"it has no channel {channel}, counting from 0")

    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which is slow, and which garbles MP3.
        return False

    @property
    def can_seek(self) -> bool:
        return bool(super().seekable())

    @property
    def is_float(self) -> bool:
        return self.subtype in ("FLOAT", "DOUBLE")

    @property
    def seeks_exactly(self) -> bool:
        """After a seek, a lossy decoder gives other samples than it does when reading through."""
        return bool(self.subtype.startswith("PCM") or self.subtype in ("ULAW", "ALAW") or self.is_float)

    def columns(self, count: int) -> Floats:
        """Up to `count` samples, as [samples, channels]: the chosen channel, or else all."""
        try:
            samples: Floats = self.read(count, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise BadAudio(f"the audio is damaged: {error.error_string.rstrip('.')}") from None
        if self.is_float and not np.isfinite(samples).all():
            raise BadAudio("the audio has samples that are not finite")
        return samples if self._channel is None else samples[:, self._channel, None]

    def mono(self, count: int) -> Floats:
        samples = self.columns(count)
        return samples[:, 0] if samples.shape[1] == 1 else samples.mean(1)

    def mono_blocks(self) -> Iterator[Floats]:
        while len(block := self.mono(BLOCK_SAMPLES)):
            yield block

    def jump(self, sample: int) -> None:
        try:
            self.seek(sample)
        except soundfile.LibsndfileError:
            raise BadAudio("the audio is truncated or damaged") from None


def at_rate(blocks: Iterator[Floats], source_rate: float, rate: int) -> Iterator[Floats]:
    if source_rate == rate:
        yield from blocks
        return
    stream = soxr.ResampleStream(source_rate, rate, 1, dtype="float32")
    yield from map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)
