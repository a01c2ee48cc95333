"""Mono Ogg Opus from any sample on: RFC 7845.

The libopus in soundfile's Linux wheels is a slow build. PyAV's gives the same samples in under half the time.
"""

import bisect
import ctypes
import functools
import itertools
import os
import struct
import sys
from collections.abc import Iterator

import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.files import BadAudio
from khumbu.audio.packets import ENDS, Page, opus_samples, pages_from, with_packets
from khumbu.errors import UserError

_CLOCK = 48_000  # of the times in a file, whatever the rate
_LONGEST_PACKET = 5760
_STRIDE_BYTES = 4096


@functools.cache
def _libopus() -> ctypes.CDLL:
    import av.packet

    library = ctypes.CDLL(av.packet.__file__)  # its symbols include those of the libraries that it links
    if not hasattr(library, "opus_decode_float"):
        raise UserError(
            "reading Opus needs the libopus that comes with av's wheels, and this build has none. Install av with pip."
        )
    number, address = ctypes.c_int, ctypes.c_void_p
    library.opus_decode_float.argtypes = address, ctypes.c_char_p, number, address, number, number
    return library


class _Decoder:
    def __init__(self, rate: int) -> None:
        self._state = ctypes.create_string_buffer(_libopus().opus_decoder_get_size(1))
        _libopus().opus_decoder_init(self._state, rate, 1)

    def __call__(self, packets: list[bytes]) -> Floats:
        samples = np.empty(len(packets) * _LONGEST_PACKET, np.float32)
        decode, state, address, filled = (
            _libopus().opus_decode_float,
            ctypes.addressof(self._state),
            samples.ctypes.data,
            0,
        )
        for packet in filter(None, packets):
            count = decode(state, packet, len(packet), address + 4 * filled, _LONGEST_PACKET, 0)
            if count < 0:
                raise BadAudio("the audio is damaged: one of its packets is not Opus")
            filled += count
        return samples[:filled]


class OpusStream:
    """A file's first stream. Stage 1 converts those whose times it finds uneven."""

    def __init__(self, file: int, rate: int) -> None:
        self._file, self._rate, self._ticks = file, rate, _CLOCK // rate
        first = next(pages_from(file, 0))
        self._stream = first.stream
        pre_skip, gain = struct.unpack_from("<H4xh", next(with_packets([first]))[1][0], 10)
        self._unheard, self._gain = pre_skip // self._ticks, np.float32(10 ** (gain / 256 / 20))
        # A recording of a broadcast does not start at zero.
        page, packets = next(each for each in self._from_the_start() if each[0].time > 0)
        self._origin = max(0, page.time - sum(map(opus_samples, packets)))

    def blocks(self, first: int, run_in: int) -> Iterator[Floats]:
        """From a fresh decoder, which first hears `run_in` samples. They may go on past the file's stated length."""
        first += self._unheard
        start, decode = first - run_in, _Decoder(self._rate)
        position, pages = self._from_before(start)
        for page, packets in pages:
            while packets and (end := position + opus_samples(packets[0]) // self._ticks) <= start:
                position, packets = end, packets[1:]
            samples = decode(packets)
            if page.time > 0 and not page.flags & ENDS and position + len(samples) != self._sample_after(page):
                raise BadAudio("the audio is damaged: the times of its Opus pages are uneven")
            if len(wanted := samples[max(0, first - position) :]):
                yield wanted * self._gain
            position += len(samples)

    def _from_before(self, sample: int) -> tuple[int, Iterator[tuple[Page, list[bytes]]]]:
        """The packets from a place at or before this sample on, and which sample that place is."""

        def timed_from(place: int) -> Iterator[Page]:
            return itertools.dropwhile(lambda page: page.time <= 0 or not page.is_intact, self._pages(place))

        def sample_after(place: int) -> int:
            page = next(timed_from(place), None)
            return self._sample_after(page) if page else sys.maxsize

        places = range(0, os.fstat(self._file).st_size, _STRIDE_BYTES)
        if not (passed := bisect.bisect_right(places, sample, key=sample_after)):
            return 0, self._from_the_start()
        pages = with_packets(_unbroken(timed_from(place := places[passed - 1])))
        return sample_after(place), itertools.islice(pages, 1, None)

    def _from_the_start(self) -> Iterator[tuple[Page, list[bytes]]]:
        pages = self._pages(0)
        headers = (packet for _, packets in with_packets(pages) for packet in packets)
        next(headers), next(headers)  # the second ends its page
        return with_packets(_unbroken(pages))

    def _sample_after(self, page: Page) -> int:
        return (page.time - self._origin) // self._ticks

    def _pages(self, place: int) -> Iterator[Page]:
        return (page for page in pages_from(self._file, place) if page.stream == self._stream)


def _unbroken(pages: Iterator[Page]) -> Iterator[Page]:
    expected = None
    for page in pages:
        if not page.is_intact or expected not in (None, page.number):
            raise BadAudio("the audio is damaged: one of its pages is missing or fails its checksum")
        expected = page.number + 1
        yield page
