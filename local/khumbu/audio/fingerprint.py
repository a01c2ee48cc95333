"""Bits that a copy of some audio shares with it, whatever its codec, rate, gain, padding or speed.

Each says whether a band gains on its neighbour from one stretch of time to the next. The stretches are laid
out from the centre and the spread of the energy in time, so that they fall on the same sounds in every copy.
"""

import math
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import msgspec
import numpy as np
import xxhash

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.audio.files import AudioFile, BadAudio, at_rate
from khumbu.audio.sketch import RATE, Place, Sketch, Sketcher

_WINDOW, _HOP = 256, 96
_BANDS, _STRETCHES = 17, 32
_BORDERS = np.linspace(-1.8, 1.8, _STRETCHES + 3)  # in spreads; stretches overlap by half
BYTES = (_BANDS - 1) * _STRETCHES // 8
_FASTER = 1.105  # between 1.1 and 1 / 0.9, the speeds that toolkits make
# Tones and steady sounds give the same bits without being copies.
_LEAST_FRAMES, _LEAST_CHANGE, _FAINT = 16, 0.01, 1e-5
_FRAMES_A_PIECE, _MOST_FRAMES, _FRAME_BYTES = 2048, 1 << 16, 2 * _BANDS * 4


class Print(msgspec.Struct, array_like=True, gc=False):
    bits: bytes
    faster: bytes  # those of a copy that is a tenth faster
    centre: float  # in seconds
    spread: float


class Fingerprints(msgspec.Struct, omit_defaults=True, gc=False):
    samples: str  # a digest
    whole: Print | None = None  # None where it is too short or too steady to tell from other audio
    spans: list[Print | None] = []
    sketch: Place | None = None  # in the file of its shard


def _filters(speed: float) -> Floats:
    edges = np.geomspace(200, 3500, _BANDS + 2)[:, None] / speed
    hertz = np.fft.rfftfreq(_WINDOW, 1 / RATE)
    rising, falling = (hertz - edges[:-2]) / (edges[1:-1] - edges[:-2]), (edges[2:] - hertz) / (edges[2:] - edges[1:-1])
    filters: Floats = np.minimum(rising, falling).clip(0).T.astype(np.float32)
    return filters


_FILTERS = np.concatenate([_filters(1), _filters(_FASTER)], 1)
_TAPER = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)


def fingerprints_of(path: str, spans: list[tuple[float, float | None]]) -> tuple[Fingerprints, Sketch]:
    """Of a damaged file, as much as can be decoded: the stage that needs the rest rejects it."""
    digest, sketcher = xxhash.xxh3_64(), Sketcher()

    def blocks(file: AudioFile) -> Iterator[Floats]:
        with suppress(BadAudio):
            for block in file.mono_blocks():
                digest.update(block.tobytes())
                yield block

    def sketched(file: AudioFile) -> Iterator[Floats]:
        for block in at_rate(blocks(file), file.samplerate, RATE):
            sketcher.add(block)
            yield block

    with AudioFile(path) as file, tempfile.SpooledTemporaryFile(_MOST_FRAMES * _FRAME_BYTES) as frames:
        for piece in in_pieces(sketched(file), _FRAMES_A_PIECE * _HOP, _WINDOW - _HOP):
            frames.write(_energies(piece).tobytes())
        count = frames.tell() // _FRAME_BYTES

        def frame_at(seconds: float | None) -> int:
            return count if seconds is None else min(count, max(0, round(seconds * RATE / _HOP)))

        prints = [_print(frames, frame_at(start), frame_at(end)) for start, end in [(0, None), *spans]]
    return Fingerprints(digest.hexdigest(), prints[0], prints[1:]), sketcher.finish()


def _energies(samples: Array) -> Array:
    frames = samples[np.arange(0, len(samples) - _WINDOW + 1, _HOP)[:, None] + np.arange(_WINDOW)]
    spectrum = np.fft.rfft(frames * _TAPER)
    energies: Array = (spectrum.real**2 + spectrum.imag**2).astype(np.float32) @ _FILTERS
    return energies


def _print(frames: IO[bytes], first: int, end: int) -> Print | None:
    """The frames of a long span are summed by several, so that memory stays flat."""
    if end - first < _LEAST_FRAMES:
        return None
    frames.seek(first * _FRAME_BYTES)
    step, pieces = math.ceil((end - first) / _MOST_FRAMES), []
    for at in range(first, end, step * _FRAMES_A_PIECE):
        piece = np.frombuffer(frames.read(min(step * _FRAMES_A_PIECE, end - at) * _FRAME_BYTES), np.float32)
        piece = piece.reshape(-1, 2 * _BANDS)
        pieces.append(np.add.reduceat(piece, np.arange(0, len(piece), step)) if step > 1 else piece)
    own, faster = map(_bits, np.split(np.concatenate(pieces), 2, axis=1))
    if not (own and faster):
        return None
    seconds = step * _HOP / RATE
    return Print(own[0], faster[0], round(own[1] * seconds, 3), round(own[2] * seconds, 4))


def _bits(energies: Array) -> tuple[bytes, float, float] | None:
    """With the centre and the spread, in frames."""
    totals = energies.sum(0)
    if np.count_nonzero(totals > _FAINT * totals.max()) < _BANDS / 2:
        return None
    loudness = energies.sum(1, dtype=np.float64) ** 0.75
    weights = (loudness - 0.1 * loudness.mean()).clip(0)  # so that a floor of noise does not count
    times = np.arange(len(weights)) + 0.5
    centre = weights @ times / weights.sum()
    spread = np.sqrt(weights @ (times - centre) ** 2 / weights.sum())
    borders = (centre + spread * _BORDERS).clip(0, len(energies))
    frame = np.minimum(borders.astype(int), len(energies) - 1)
    until = energies.cumsum(0, dtype=np.float64)[frame] - energies[frame] * (frame + 1 - borders)[:, None]
    stretches = (until[2:] - until[:-2]).clip(0)
    levels = np.log(stretches + (0.01 * stretches.mean(0) + 1e-30))
    gains = levels[1:] - levels[:-1]
    changes = gains[:, 1:] - gains[:, :-1]
    if np.count_nonzero(np.abs(changes) > _LEAST_CHANGE) < changes.size / 2:
        return None
    return np.packbits(changes > 0).tobytes(), float(centre), float(spread)
