"""What libsndfile misses in an Ogg file.

It reads the first stream alone, believes the times that the pages state, and passes over a damaged page, so that
all that follows comes too early.
"""

import itertools
import os
from typing import BinaryIO

import numpy as np

from khumbu.arrays import Array
from khumbu.audio.files import BadAudio
from khumbu.audio.packets import (
    BEGINS,
    CHECKSUM_AT,
    CONTINUES,
    ENDS,
    LONGEST_PAGE,
    checksum_of,
    opus_samples,
    pages_from,
    with_packets,
)

_PAGE = np.dtype(
    [
        *(("word", "S5"), ("flags", "u1"), ("time", "<i8"), ("stream", "<u4")),
        *(("number", "<u4"), ("checksum", "<u4"), ("pieces", "u1")),
    ]
)
_PAGES_A_CALL = 512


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
        begins = (pages["flags"] & BEGINS > 0) & (pages["number"] == 0)
        # The streams of one file, such as sound and picture, all begin at once.
        later = np.flatnonzero(begins[1:] & ~begins[:-1]) + 1
        if len(later) or not len(pages):
            return [0, *places[later].tolist()], False
        # In a large corpus, some packet will hold a page's mark by chance.
        streams = pages["stream"]
        if (streams != streams[0]).any():
            is_real = np.isin(streams, [streams[0], *streams[begins]])
            places, pages = places[is_real], pages[is_real]
        if (end := self._end_of(int(places[-1]), int(pages["pieces"][-1]))) > os.fstat(self._file).st_size:
            raise BadAudio("the audio is truncated")
        if not self._are_intact(np.append(places, end), pages["checksum"]):
            raise BadAudio("the audio is damaged: its pages fail their checksums")
        if not (own := pages["stream"] == pages["stream"][0]).all():
            places, pages = places[own], pages[own]
        # A recording of a broadcast has the headers, and then joins in the middle.
        timed = np.flatnonzero(pages["time"] > 0)
        if len(timed) and (np.diff(pages["number"][timed[0] :]) != 1).any():
            raise BadAudio("the audio is damaged: some of its pages are missing")
        is_opus = os.pread(self._file, 8, int(places[0]) + _PAGE.itemsize + int(pages["pieces"][0])) == b"OpusHead"
        return [0], is_opus and self._is_uneven(places, pages, timed)

    def _end_of(self, place: int, pieces: int) -> int:
        return place + _PAGE.itemsize + pieces + sum(os.pread(self._file, pieces, place + _PAGE.itemsize))

    def _are_intact(self, borders: Array, checksums: Array) -> bool:
        """Many pages to a call, since a CRC starts afresh where its value so far is XORed into the next four bytes."""
        sizes = np.diff(borders)
        if sizes.min() < _PAGE.itemsize or sizes.max() > LONGEST_PAGE:
            return False
        for first in range(0, len(sizes), _PAGES_A_CALL):
            own, stated = borders[first : first + _PAGES_A_CALL + 1], checksums[first : first + _PAGES_A_CALL]
            block = bytearray(os.pread(self._file, own[-1] - own[0], own[0]))
            words, starts = np.ndarray(len(block) - 3, "<u4", block, strides=1), own[:-1] - own[0]
            words[starts + CHECKSUM_AT] = 0
            words[starts[1:]] ^= stated[:-1].byteswap()
            if checksum_of(block) != stated[-1]:
                return False
        return True

    def _is_uneven(self, places: Array, pages: Array, timed: Array) -> bool:
        """Of the pages that state one length for one count of pieces, one answers for all."""
        steps = np.diff(pages["time"][timed])
        kinds = steps * 256 + pages["pieces"][timed[1:]]
        changes = np.flatnonzero(kinds != np.append(-1, kinds[:-1]))
        for kind in dict(zip(kinds[changes].tolist(), changes.tolist(), strict=True)).values():
            before, last = timed[kind : kind + 2].tolist()
            samples = self._samples_ending_in(places, pages, before + 1, last)
            if samples < steps[kind] or (samples > steps[kind] and not pages["flags"][last] & ENDS):
                return True
        if not len(timed):
            return False
        first = int(timed[0])
        samples = self._samples_ending_in(places, pages, first, first)
        return bool(samples > pages["time"][first] and not pages["flags"][first] & ENDS)

    def _samples_ending_in(self, places: Array, pages: Array, first: int, last: int) -> int:
        start = first
        while start and pages["flags"][start] & CONTINUES:
            start -= 1
        read = with_packets(next(pages_from(self._file, place)) for place in places[start : last + 1].tolist())
        return sum(sum(map(opus_samples, ended)) for _, ended in itertools.islice(read, first - start, None))
