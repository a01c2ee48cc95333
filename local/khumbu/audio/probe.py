"""Finding out what an audio file really holds, and whether lhotse can load it as it is."""

import re
from typing import NamedTuple

from khumbu.audio.files import AudioFile, BadAudio

MIN_RATE, MAX_RATE = 1_000, 384_000
# Programs that write to a pipe put a size of about 2 or 4 GiB, or none, where the length belongs.
_PLACEHOLDER_BYTES = 0x7F000000
_UNKNOWN_LENGTH = 2**62
_MP3_SLACK_SAMPLES = 4 * 1152


class Probe(NamedTuple):
    sampling_rate: int
    num_samples: int
    needs_conversion: str | None  # why, as a note for the log


def probe(path: str) -> Probe:
    """Raises BadAudio. Where the format allows, only the header and the last samples are read."""
    with AudioFile(path) as file:
        rate, length, why = file.samplerate, file.frames, None
        if not MIN_RATE <= rate <= MAX_RATE:
            raise BadAudio(f"the sampling rate, {rate} Hz, is outside {MIN_RATE} to {MAX_RATE} Hz")
        if _says_truncated(file.extra_info):
            raise BadAudio("the audio is truncated")
        if length >= _UNKNOWN_LENGTH or file.format == "MP3":
            declared, length = length, sum(map(len, file.mono_blocks()))
            if length < declared - _MP3_SLACK_SAMPLES and file.format == "MP3" and _counts_its_frames(path):
                raise BadAudio("the audio is truncated")
            if length != declared:
                why = "files that declare no exact length"
        elif length and file.seeks_exactly:
            file.jump(length - 1)
            if not len(file.mono(1)):
                raise BadAudio("the audio is truncated")
        if not length:
            raise BadAudio("the file holds no audio")
        return Probe(rate, length, "files with several channels" if file.channels > 1 else why)


def _says_truncated(log: str) -> bool:
    """libsndfile reads what is left of such a file without complaint, but its log tells."""
    if sizes := re.search(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", log, re.MULTILINE):
        return int(sizes[2]) + 64 < int(sizes[1]) < _PLACEHOLDER_BYTES
    return "does not match value from 'ds64'" in log or ("lacks an end-of-stream" in log and "Junk after" in log)


def _counts_its_frames(mp3: str) -> bool:
    """Without such a tag in its first frame, an MP3 file's length is only a guess from its size."""
    with open(mp3, "rb") as file:
        head = file.read(10)
        if head.startswith(b"ID3"):
            file.seek(10 + sum(byte << 7 * (3 - i) for i, byte in enumerate(head[6:])))
        return bool(re.search(rb"Xing|Info", file.read(256)))
