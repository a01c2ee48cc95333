"""What a file's bytes tell that its header does not: their digest, and where files that were joined begin."""

import hashlib
import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import xxhash

from khumbu.audio.ogg import OggPages

_BLOCK_BYTES, _OPENING_BYTES = 4 << 20, 32
# How each kind of file opens: a word to search for, its place, and what rules out a chance match.
_OPENINGS = [
    (word, place, re.compile(pattern, re.DOTALL))
    for word, place, pattern in (
        (b"WAVE", 8, rb"(RIFF|RF64)....WAVE"),
        (b"FORM", 0, rb"FORM....AIF[FC]"),
        (b"fLaC", 0, rb"fLaC[\0\x80]\0\0\x22"),
        (b"caff", 0, rb"caff\0\x01\0\0"),
        (b".snd", 0, rb"\.snd\0\0..{5}\0\0\0"),
        (b"riff", 0, rb"riff\x2e\x91\xcf\x11"),
        (b"NIST_1A", 0, rb"NIST_1A\n"),
        (b"Creative Voice", 0, rb"Creative Voice File"),
        (b"\x1a\x45\xdf\xa3", 0, rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01"),  # Matroska and WebM
        (b"ftyp", 4, rb"\0\0\0.ftyp[ -~]{4}"),  # MP4, MOV and 3GP
        (b"\x30\x26\xb2\x75", 0, rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),  # WMA
        (b"FLV\x01", 0, rb"FLV\x01.\0\0\0\x09"),
        (b"TTA1", 0, rb"TTA1[\x01\x02]\0.\0"),
        (b"#!AMR", 0, rb"#!AMR(-WB)?\n"),
    )
]


class Layout(NamedTuple):
    digest: str
    starts: list[int]  # of the files that it was joined from; [0] for most
    is_uneven: bool = False  # Opus whose pages' times are not those of their packets


def contents_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def layout_of(path: str) -> Layout:
    """From one reading of the file. Raises BadAudio."""
    with open(path, "rb", buffering=0) as file:
        head, digest, starts = os.pread(file.fileno(), _OPENING_BYTES, 0), xxhash.xxh3_128(), [0]
        opening = next((each for each in _OPENINGS if each[2].match(head)), None)
        pages = OggPages(file) if head.startswith(b"OggS") else None
        for offset, block in _blocks(file):
            digest.update(memoryview(block)[:_BLOCK_BYTES])
            if pages:
                pages.add(offset, block, _BLOCK_BYTES)
            elif opening:
                starts += (offset + at for at in _openings_in(block, *opening) if offset + at)
        return Layout(digest.hexdigest(), *pages.judge()) if pages else Layout(digest.hexdigest(), starts)


def _blocks(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each reaches a little into the next, so that what starts in it is whole."""
    size = os.fstat(file.fileno()).st_size
    for offset in range(0, size, _BLOCK_BYTES):
        yield offset, os.pread(file.fileno(), min(_BLOCK_BYTES + _OPENING_BYTES, size - offset), offset)


def _openings_in(block: bytes, word: bytes, place: int, pattern: re.Pattern[bytes]) -> Iterator[int]:
    at = place - 1
    while 0 <= (at := block.find(word, at + 1)) < _BLOCK_BYTES + place:
        if pattern.match(block, at - place):
            yield at - place
