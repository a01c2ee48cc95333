"""The packets of an Ogg file, from any place in it: RFC 3533."""

import os
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from isal import isal_zlib

CONTINUES, BEGINS, ENDS = 1, 2, 4
_MARK, _HEADER = b"OggS\0", struct.Struct("<5xBqIIIB")
_FULL_PIECE = 255  # a packet goes on after a piece of this size
CHECKSUM_AT, LONGEST_PAGE = 22, _HEADER.size + 255 + 255 * _FULL_PIECE
_BLOCK_BYTES = 1 << 14
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
# At 48 kHz, by the top five bits of an Opus packet: RFC 6716, section 3.1.
_FRAME_SAMPLES = [480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4
_FRAME_COUNTS = 1, 2, 2, 0  # by its low two; the next byte holds any other count


class Page(NamedTuple):
    flags: int
    time: int  # at the end of the last packet that ends here, or -1
    stream: int
    number: int
    pieces: int
    data: bytes  # the header too
    is_intact: bool


def pages_from(file: int, place: int) -> Iterator[Page]:
    """Those that are not intact are damaged, or only look like a page."""
    while len(block := os.pread(file, _BLOCK_BYTES + LONGEST_PAGE, place)) >= _HEADER.size:
        at, limit = 0, min(_BLOCK_BYTES, len(block) - _HEADER.size + 1)
        while 0 <= (found := block.find(_MARK, at)) < limit:
            flags, time, stream, number, checksum, pieces = _HEADER.unpack_from(block, found)
            body = found + _HEADER.size + pieces
            data = block[found : body + sum(block[body - pieces : body])]
            is_intact = checksum == checksum_of(data[:CHECKSUM_AT] + bytes(4) + data[CHECKSUM_AT + 4 :])
            yield Page(flags, time, stream, number, pieces, data, is_intact)
            at = found + (len(data) if is_intact else 1)
        place += max(at, limit)


def checksum_of(blanked: bytes | bytearray) -> int:
    """Ogg's is zlib's with the order of all bits reversed, and without its two inversions."""
    mirrored = isal_zlib.crc32(blanked.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "big").translate(_MIRRORED), "little")


def with_packets(pages: Iterable[Page]) -> Iterator[tuple[Page, list[bytes]]]:
    """Each page, with the packets that end on it. One whose start was not seen is left out."""
    held: bytes | None = None
    for page in pages:
        if not page.flags & CONTINUES:
            held = b""
        ended, start = [], (end := _HEADER.size + page.pieces)
        for size in page.data[_HEADER.size : start]:
            end += size
            if size != _FULL_PIECE:
                if held is not None:
                    ended.append(held + page.data[start:end])
                held, start = b"", end
        held = None if held is None else held + page.data[start:end] or None
        yield page, ended


def opus_samples(packet: bytes) -> int:
    if not packet:
        return 0
    frames = _FRAME_COUNTS[packet[0] & 3] or sum(packet[1:2]) & 63
    return _FRAME_SAMPLES[packet[0] >> 3] * frames
