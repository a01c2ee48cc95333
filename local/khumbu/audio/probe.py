"""Finding out what libsndfile makes of an audio file, and whether lhotse can load it as it is."""

import os
import re
import shutil
import struct
from pathlib import Path
from typing import NamedTuple

from khumbu.audio.files import BLOCK_SAMPLES, AudioFile, BadAudio
from khumbu.audio.levels import Levels, Mix

_HEAD_BYTES = 1 << 16
_MOST_PADDING_BYTES = 512
_CHUNK_OR_TAG = re.compile(rb"\0?([\w ]{4}|ID3|TAG|APETAGEX)")


def understated_size_at(path: str) -> int | None:
    """Of a WAV file whose header states less than it holds, as a recorder leaves it when it is stopped short."""
    """Where the size of the data stands, if samples follow its stated end."""
    with open(path, "rb") as file:
        head, position, total = file.read(_HEAD_BYTES), 12, os.fstat(file.fileno()).st_size
        while head[:4] == b"RIFF" and position + 8 < len(head):
            name, size = struct.unpack_from("<4sI", head, position)
            if name == b"data":
                file.seek(end := position + 8 + size)
                rest = file.read(_HEAD_BYTES)
                if len(rest) <= (_MOST_PADDING_BYTES if size else 0) or (size and not rest.strip(b"\0")):
                    return None
                found = _CHUNK_OR_TAG.match(rest)
                stated = int.from_bytes(rest[found.end() : found.end() + 4], "little") if found else total
                is_tag = rest.lstrip(b"\0")[:3] in (b"ID3", b"TAG", b"APE")
                return None if is_tag or end + stated <= total else position + 4
            position += 8 + size + size % 2
    return None


def open_ended_copy(source: str, size_at: int, target: Path) -> None:
    """Its header says "to the end" instead."""
    shutil.copyfile(source, target)
    with target.open("r+b") as copy:
        for offset in (4, size_at):
            copy.seek(offset)
            copy.write(b"\xff" * 4)


MIN_RATE, MAX_RATE = 1_000, 384_000
NO_EXACT_LENGTH = "files that declare no exact length"
# Programs that write to a pipe put a size of about 2 or 4 GiB, or none, where the length belongs.
_PLACEHOLDER_BYTES = 0x7F000000
_UNKNOWN_LENGTH = 2**62
_LOSSY = ("OPUS", "VORBIS", "MPEG")


class Probe(NamedTuple):
    sampling_rate: int
    num_samples: int
    format: str
    mix: Mix
    needs_conversion: str | None  # why, as a note for the log


def probe(path: str, channel: int | None = None, is_lossy: bool = False) -> Probe:
    """Raises BadAudio. Mono integers and Opus are judged by their two ends; all else is decoded."""
    with AudioFile(path, channel) as file:
        rate, length, why, mix = file.samplerate, file.frames, None, Mix()
        if not MIN_RATE <= rate <= MAX_RATE:
            raise BadAudio(f"the sampling rate, {rate} Hz, is outside {MIN_RATE} to {MAX_RATE} Hz")
        if _says_truncated(file.extra_info):
            raise BadAudio("the audio is truncated")
        is_plain = file.subtype == "OPUS" or (file.seeks_exactly and not file.is_float)
        if length >= _UNKNOWN_LENGTH or file.channels > 1 or not is_plain:
            levels = Levels(file.channels if channel is None else 1)
            while len(block := file.columns(BLOCK_SAMPLES)):
                levels.add(block)
            if levels.length < length < _UNKNOWN_LENGTH and file.seeks_exactly:
                raise BadAudio("the audio is truncated")
            why = NO_EXACT_LENGTH if levels.length != length else None
            length, mix = levels.length, levels.mix(is_lossy or file.subtype.startswith(_LOSSY))
        elif length and file.seeks_exactly:
            file.jump(length - 1)
            if not len(file.mono(1)):
                raise BadAudio("the audio is truncated")
        if not length:
            raise BadAudio("the file holds no audio")
        if file.channels > 1:
            why = "files with several channels"
        elif not file.can_seek:
            why = why or "files that lhotse cannot load"
        return Probe(rate, length, file.format, mix, mix.repair or why)


def _says_truncated(log: str) -> bool:
    """libsndfile reads what is left of such a file without complaint, but its log tells."""
    if sizes := re.search(r"^\s*(?:data|SSND|Data Size|riff)\s*: (\d+) \(should be (\d+)\)", log, re.MULTILINE):
        return int(sizes[2]) + 64 < int(sizes[1]) < _PLACEHOLDER_BYTES
    is_cut_ogg = "lacks an end-of-stream" in log and "Junk after" in log
    return is_cut_ogg or "does not match value from 'ds64'" in log or "truncated file" in log
