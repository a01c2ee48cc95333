"""An index of held-out audio on disk, and the search of other recordings for stretches of it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from khumbu.arrays import Array
from khumbu.audio.sketch import SIGN_RATE, Sketch
from khumbu.kernels import landmarks

# Those that toolkits give their copies, whichever of the two recordings is the copy.
_SPEEDS = (1.0, 0.9, 1.1, 1 / 0.9, 1 / 1.1)

Span = tuple[float, float]


class Match(NamedTuple):
    """In seconds."""

    start: float
    end: float
    recording: int  # its place in the index
    other_start: float
    other_end: float


def write_index(folder: Path, recordings: Iterable[tuple[Sketch, list[Span]]]) -> None:
    """Only the given spans of each recording can be found."""
    borders = [0]
    with (folder / "signs").open("wb") as signs, (folder / "entries").open("wb") as entries:
        for sketch, spans in recordings:
            times, is_wanted = sketch.peaks["sign"], np.zeros(len(sketch.peaks), bool)
            for first, end in np.searchsorted(times, np.array(spans) * SIGN_RATE):
                is_wanted[first:end] = True
            own = _landmarks(sketch.peaks[is_wanted], 1.0) + np.uint64(borders[-1] // landmarks.GRID)
            entries.write(own.tobytes())
            signs.write(sketch.signs.tobytes())
            borders.append(borders[-1] + 64 * len(sketch.signs))
        # A word is read with the next one, and a file must hold something to be mapped.
        signs.write(bytes(8))
        entries.write(bytes(8))
    (stored := np.memmap(folder / "entries", "<u8", "r+")).sort()
    stored.flush()
    bits = max(1, len(stored).bit_length() - 2)
    starts = np.searchsorted(stored, np.arange(1 << bits, dtype=np.uint64) << np.uint64(64 - bits))
    np.r_[starts, len(stored)].astype("<i8").tofile(folder / "buckets")
    np.array(borders, "<i8").tofile(folder / "borders")


class Index:
    def __init__(self, folder: Path) -> None:
        kinds = {"signs": "<u8", "entries": "<u8", "buckets": "<i8", "borders": "<i8"}
        self._signs, self._entries, self._buckets, self._borders = (
            np.asarray(np.memmap(folder / name, kind, "r")) for name, kind in kinds.items()
        )

    def search(self, sketch: Sketch) -> Iterator[Match]:
        for speed in _SPEEDS:
            rows = landmarks.candidates(_landmarks(sketch.peaks, speed), self._entries, self._buckets)
            if not len(rows := rows[rows[:, 0] > 0]):
                continue
            signs = sketch.signs.copy() if speed == 1 else landmarks.at_speed(sketch.signs, speed)
            for first, end, lag, recording in landmarks.stretches(signs, rows, self._signs, self._borders):
                there = (np.array([first, end]) + lag - self._borders[recording]) / SIGN_RATE
                yield Match(first / speed / SIGN_RATE, end / speed / SIGN_RATE, recording, *there.tolist())


def _landmarks(peaks: Array, speed: float) -> Array:
    """As they were before the recording was played at that speed."""
    entries = np.empty(len(peaks) * landmarks.LANDMARKS_A_PEAK, np.uint64)
    hertz, levels = peaks["hertz"].astype(np.float32) / speed, peaks["level"].astype(np.float32)
    return entries[: landmarks.landmarks(peaks["sign"] * speed, hertz, levels, entries)]
