"""The frames of an MP3 file. libsndfile stops at the count in the first, or else at a guess from the size."""

import functools
import os
import re
import struct
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_OPENING_BYTES, _SEARCH_BYTES = 64, 1 << 16
_FRAMES_A_MARK = 256
_FRAMES_TO_TRUST = 3  # in a row, after bytes that are none


class _Frame(NamedTuple):
    size: int
    samples: int
    form: tuple[int, bool]  # the sampling rate, and whether it is mono
    body: int  # where a tag would start


@dataclass
class Stream:
    """Frames that were encoded together."""

    start: int
    end: int
    header: bytes
    stated: int | None  # the count of frames in its tag
    frames: int = 0
    marks: list[int] = field(default_factory=list)  # where every so many frames start, from the first with audio

    @property
    def samples(self) -> int:
        return self.frames * _parsed(self.header).samples

    def tag(self) -> bytes:
        """A frame to put in front of a stream that has none, which says how many follow."""
        if self.stated is not None:
            return b""
        header = bytes([0xFF, self.header[1] | 1, 0x90 | self.header[2] & 0x0C, self.header[3]])
        frame = _parsed(header)
        return (header.ljust(frame.body, b"\0") + struct.pack(">4sII", b"Xing", 1, self.frames)).ljust(
            frame.size, b"\0"
        )


@functools.lru_cache(4096)
def _frame(header: bytes) -> _Frame | None:
    """Of layer III at a listed bit rate."""
    if len(header) < 4 or not _SYNC.match(header) or header[2] & 0x0C == 0x0C:
        return None
    halvings, is_mono = {3: 0, 2: 1, 0: 2}[header[1] >> 3 & 3], header[3] >> 6 == 3
    rate, samples = (44100, 48000, 32000)[header[2] >> 2 & 3] >> halvings, 576 if halvings else 1152
    if not (kilobits := _KILOBITS[not halvings][header[2] >> 4]):
        return None
    side = (9 if is_mono else 17) if halvings else (17 if is_mono else 32)
    return _Frame(samples * kilobits * 125 // rate + (header[2] >> 1 & 1), samples, (rate, is_mono), 4 + side)


def _parsed(header: bytes) -> _Frame:
    frame = _frame(header)
    assert frame
    return frame


def streams_of(path: str) -> list[Stream]:
    """One for each file that it was joined from. None for the other layers of MPEG audio."""
    streams: list[Stream] = []
    with open(path, "rb") as file:
        size, at, form = os.fstat(file.fileno()).st_size, 0, None
        while len(opening := _read(file, at, _OPENING_BYTES)) >= 10:
            if opening.startswith(b"ID3"):
                at, form = at + 10 + sum((byte & 127) << 7 * (3 - i) for i, byte in enumerate(opening[6:10])), None
            elif not (frame := _frame(opening[:4])):
                at = _next_frame(file, at + 1)
            elif at + frame.size > size:
                break
            else:
                stated = _stated_count(opening[frame.body :])
                if stated is not None or frame.form != form or _is_complete(streams[-1]):
                    streams.append(Stream(at, at, opening[:4], stated))
                if stated is None and not streams[-1].frames % _FRAMES_A_MARK:
                    streams[-1].marks.append(at)
                at, form = at + frame.size, frame.form
                streams[-1].end = at
                streams[-1].frames += stated is None
    # Writers differ by a frame on what a tag counts, and one frame alone cannot be decoded.
    return [stream for stream in streams if stream.frames > 1 or stream.stated]


class Excerpt(NamedTuple):
    """Some frames of a file. They decode to the file's own samples, once the decoder has run in."""

    first_sample: int
    start: int
    end: int
    tag: tuple[int, int]  # where the frame that says what the encoder has added lies, if there is one

    def read(self, path: str) -> bytes:
        with open(path, "rb") as file:
            tag, frames = (_read(file, start, end - start) for start, end in (self.tag, (self.start, self.end)))
        if tag and tag[(body := _parsed(tag[:4]).body) + 7] & 2:  # the decoder complains of another size than it states
            tag = tag[: body + 12] + (len(tag) + len(frames)).to_bytes(4) + tag[body + 16 :]
        return tag + frames


class FrameIndex(NamedTuple):
    """Without one, a decoder must walk through all the frames before the one that it seeks."""

    start: int
    marks: list[int]  # and the end
    samples_a_mark: int

    @staticmethod
    def of(stream: Stream) -> "FrameIndex":
        return FrameIndex(stream.start, [*stream.marks, stream.end], _FRAMES_A_MARK * _parsed(stream.header).samples)

    def excerpt(self, first: int, end: int) -> Excerpt:
        """It holds those samples."""
        low, high = (min(len(self.marks) - 1, at // self.samples_a_mark) for at in (max(0, first), end))
        bytes_of = self.marks[low], self.marks[min(len(self.marks) - 1, high + 1)]
        return Excerpt(low * self.samples_a_mark, *bytes_of, (self.start, self.marks[0]))


def _is_complete(stream: Stream) -> bool:
    return bool(stream.stated) and stream.frames == stream.stated


def _stated_count(body: bytes) -> int | None:
    if body[:4] in (b"Xing", b"Info") and len(body) >= 12 and body[7] & 1:
        return int.from_bytes(body[8:12]) or None
    return None


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    file.seek(at)
    return file.read(count)


def _next_frame(file: BinaryIO, at: int) -> int:
    while len(block := _read(file, at, _SEARCH_BYTES + 1)) > 1:
        for found in _SYNC.finditer(block):
            place = at + found.start()
            for _ in range(_FRAMES_TO_TRUST):
                if not (frame := _frame(_read(file, place, 4))):
                    break
                place += frame.size
            else:
                return at + found.start()
        at += len(block) - 1
    return at + 1
