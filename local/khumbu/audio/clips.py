"""The samples of cuts, with each recording decoded once, in order, for all its cuts and speeds."""

import io
import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import soundfile

from khumbu.arrays import Floats
from khumbu.audio.files import BLOCK_SAMPLES, BadAudio, at_rate
from khumbu.audio.skipping import SkippingFile
from khumbu.manifests import Cut, resampled, to_samples

# A longer cut is streamed, and decoded again for each speed, so that memory stays flat.
LONGEST_HELD_SECONDS = 300
# Rounding at another speed can reach this far past a recording's end.
_SLACK_SAMPLES = 4


class Clip(NamedTuple):
    cut: Cut
    num_samples: int
    blocks: Iterator[Floats]  # may raise BadAudio; spent once the next clip is asked for


def clips(cuts: Iterable[Cut], rate: int | None) -> Generator[Clip]:
    """Cuts as stage 3 wrote them, a recording's together, at that rate or else their own. Their order may change."""
    for path, group in itertools.groupby(cuts, key=lambda cut: cut.recording.sources[0].source):
        with closing(_Reader(path)) as reader:
            for cut in sorted(group, key=_span):
                length = resampled(cut, wanted := rate or cut.sampling_rate).num_samples
                blocks = reader.span(*_span(cut), keep=cut.duration <= LONGEST_HELD_SECONDS)
                source_rate = cut.recording.sampling_rate * cut.speed  # so speed and rate change in one pass
                yield Clip(cut, length, _exactly(length, at_rate(blocks, source_rate, wanted)))


def _span(cut: Cut) -> tuple[int, int]:
    """Where the cut lies in its file."""
    first = round(to_samples(cut.start, cut.recording.sampling_rate) * cut.speed)
    return first, first + round(cut.num_samples * cut.speed)


def _exactly(length: int, blocks: Iterator[Floats]) -> Iterator[Floats]:
    """Rounding leaves a stream a sample or two off the length in its manifest."""
    last = np.zeros(1, np.float32)
    for block in blocks:
        if len(block := block[:length]):
            length, last = length - len(block), block[-1:]
            yield block
    if length:
        yield np.repeat(last, length)


class _Reader:
    """Spans of one file, asked for in order of their starts."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: SkippingFile | None = None
        self._held: Floats = np.zeros(0, np.float32)  # the samples just before the file's position
        self._position = 0
        self._fault: tuple[int, BadAudio] | None = None  # where decoding from the start fails, and how

    def span(self, first: int, end: int, keep: bool) -> Iterator[Floats]:
        """With `keep`, the samples stay at hand for the spans that overlap this one."""
        if self._fault and end > self._fault[0]:
            raise self._fault[1]
        try:
            file = self._go_to(first)
            parts = [self._held]
            if len(self._held):
                yield self._held[: end - first]
            while self._position < end and len(block := file.mono(min(BLOCK_SAMPLES, end - self._position))):
                self._position += len(block)
                parts = [*parts, block] if keep else [block]
                yield block
            self._held = parts[0] if len(parts) == 1 else np.concatenate(parts)
            if self._position < end - _SLACK_SAMPLES:
                raise BadAudio(f"the audio ends at {self._position / file.samplerate:.3f} s, before the cut does")
        except (BadAudio, GeneratorExit) as fault:
            if isinstance(fault, BadAudio) and self._file is not None and not self._file.seeks_exactly:
                self._fault = min(end - 1, self._position + BLOCK_SAMPLES), fault
            self.close()  # the position is no longer known
            raise

    def _go_to(self, first: int) -> SkippingFile:
        if self._file is None or first < self._position - len(self._held):
            self.close()
            self._file = SkippingFile(self._path)
        if first > self._position and self._file.seeks_exactly:
            self._file.jump(first)
            self._position = first
        while first > self._position and (skipped := len(self._file.mono(min(BLOCK_SAMPLES, first - self._position)))):
            self._position += skipped
        self._held = self._held[len(self._held) - max(0, self._position - first) :]
        return self._file

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self._held, self._position = None, self._held[:0], 0


_MORE_THAN_16_BITS = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")


def as_flac(cut: Cut, blocks: Iterable[Floats]) -> bytes:
    """In 16 bits, unless its file has more."""
    bits = 16
    with suppress(soundfile.SoundFileError):  # decoding names the fault
        bits = 24 if _subtype(cut.recording.sources[0].source) in _MORE_THAN_16_BITS else 16
    return _encoded(blocks, cut.sampling_rate, bits, "FLAC")


def as_wav(cut: Cut, blocks: Iterable[Floats]) -> bytes:
    return _encoded(blocks, cut.sampling_rate, 16, "WAV")


@lru_cache(maxsize=1)  # a recording's cuts come one after another
def _subtype(path: str) -> str:
    with soundfile.SoundFile(path) as file:
        return str(file.subtype)


def _encoded(blocks: Iterable[Floats], rate: int, bits: int, form: str) -> bytes:
    encoded, scale = io.BytesIO(), 2 ** (bits - 1)
    with soundfile.SoundFile(encoded, "w", rate, 1, f"PCM_{bits}", format=form) as file:
        for block in blocks:
            file.write(np.clip(np.rint(block * scale), -scale, scale - 1).astype(np.int32) << 32 - bits)
    return encoded.getvalue()
