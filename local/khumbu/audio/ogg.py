"""The pages of an Ogg file. libsndfile reads its first stream alone, and believes the times that the pages state."""

import functools
import itertools
import os
from typing import BinaryIO

import numpy as np

from khumbu.arrays import Array
from khumbu.audio.files import BadAudio

_PAGE = np.dtype(
    [
        *(("word", "S5"), ("flags", "u1"), ("time", "<i8"), ("stream", "<u4")),
        *(("number", "<u4"), ("checksum", "<u4"), ("pieces", "u1")),
    ]
)
_CONTINUES, _BEGINS, _ENDS = 1, 2, 4
_FULL_PIECE = 255  # a packet goes on after a piece of this size
# At 48 kHz, by the top five bits of an Opus packet: RFC 6716, section 3.1.
_FRAME_SAMPLES = [480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4


class OggPages:
    """Found by array operations, since a large corpus has tens of millions."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file.fileno()
        self._places: list[Array] = [np.zeros(0, int)]
        self._headers: list[bytes] = []

    def add(self, offset: int, block: bytes, length: int) -> None:
        """Note the pages that start in the first `length` bytes."""
        data = np.frombuffer(block, np.uint8)
        if (length := min(length, len(data) - _PAGE.itemsize + 1)) > 0:
            places = np.flatnonzero(data[:length] == ord("O"))
            for at, byte in enumerate(b"ggS\0", 1):
                places = places[data[places + at] == byte]
            self._places.append(places + offset)
            self._headers.append(np.ndarray(length, f"V{_PAGE.itemsize}", block, strides=1)[places].tobytes())

    def judge(self) -> tuple[list[int], bool]:
        """Where each of the joined files starts, and whether the first is Opus with uneven times."""
        places, pages = np.concatenate(self._places), np.frombuffer(b"".join(self._headers), _PAGE)
        begins = (pages["flags"] & _BEGINS > 0) & (pages["number"] == 0)
        # The streams of one file, such as sound and picture, all begin at once.
        later = np.flatnonzero(begins[1:] & ~begins[:-1]) + 1
        if len(later) or not len(pages):
            return [0, *places[later].tolist()], False
        if self._is_cut_off(int(places[-1]), int(pages["pieces"][-1])):
            raise BadAudio("the audio is truncated")
        if not (own := pages["stream"] == pages["stream"][0]).all():
            places, pages = places[own], pages[own]
        # A recording of a broadcast has the headers, and then joins in the middle.
        timed = np.flatnonzero(pages["time"] > 0)
        if len(timed) and (np.diff(pages["number"][timed[0] :]) != 1).any():
            raise BadAudio("the audio is damaged: some of its pages are missing")
        is_opus = os.pread(self._file, 8, int(places[0]) + _PAGE.itemsize + int(pages["pieces"][0])) == b"OpusHead"
        return [0], is_opus and self._is_uneven(places, pages, timed)

    def _is_cut_off(self, place: int, pieces: int) -> bool:
        size = _PAGE.itemsize + pieces + sum(os.pread(self._file, pieces, place + _PAGE.itemsize))
        return place + size > os.fstat(self._file).st_size

    def _is_uneven(self, places: Array, pages: Array, timed: Array) -> bool:
        """Of the pages that state one length for one count of pieces, one answers for all."""
        steps = np.diff(pages["time"][timed])
        kinds = steps * 256 + pages["pieces"][timed[1:]]
        changes = np.flatnonzero(np.diff(kinds, prepend=-1))
        for kind in dict(zip(kinds[changes].tolist(), changes.tolist(), strict=True)).values():
            before, last = timed[kind : kind + 2].tolist()
            samples = sum(map(_opus_samples, self._ending_in(places, pages, before + 1, last)))
            if samples < steps[kind] or (samples > steps[kind] and not pages["flags"][last] & _ENDS):
                return True
        if not len(timed):
            return False
        first = int(timed[0])
        samples = sum(map(_opus_samples, self._ending_in(places, pages, first, first)))
        return bool(samples > pages["time"][first] and not pages["flags"][first] & _ENDS)

    def _ending_in(self, places: Array, pages: Array, first: int, last: int) -> list[bytes]:
        """The openings of the packets that end on these pages."""
        start = first
        while start and pages["flags"][start] & _CONTINUES:
            start -= 1
        ended, held = [], None
        for page in range(start, last + 1):
            openings, is_open = self._packets(places[page], pages[page])
            if held is not None and openings:
                openings[0] = held
            held = openings.pop() if is_open else None
            ended += openings if page >= first else []
        return ended

    def _packets(self, place: int, page: Array) -> tuple[list[bytes], bool]:
        """The first two bytes of each packet on a page, and whether the last goes on to the next."""
        count, place = int(page["pieces"]), int(place) + _PAGE.itemsize
        sizes = os.pread(self._file, count, place)
        body = os.pread(self._file, sum(sizes), place + count)
        starts = itertools.accumulate(sizes, initial=0)
        pieces = zip(starts, sizes, b"\0" + sizes, strict=False)
        openings = [body[at : at + (size and 2)] for at, size, before in pieces if before != _FULL_PIECE]
        return openings, sizes[-1:] == bytes([_FULL_PIECE])


@functools.lru_cache(1024)
def _opus_samples(packet: bytes) -> int:
    if not packet:
        return 0
    return _FRAME_SAMPLES[packet[0] >> 3] * (1, 2, 2, sum(packet[1:2]) & 63)[packet[0] & 3]
