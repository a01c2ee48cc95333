"""Long recordings made of short ones, and their subtitles."""

import gzip
import re
from pathlib import Path

import numpy as np
import soundfile
import soxr

MUSIC = Path("/usr/share/asterisk/moh")


def at_16k(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(1), rate, 16000)


def joined(clips, pause=0.4):
    """The samples, and each clip's start and end."""
    gap = np.random.default_rng(0).normal(0, 1e-4, round(pause * 16000)).astype(np.float32)
    ends = np.cumsum([len(gap) + len(clip) for clip in clips])
    spans = [((end - len(clip)) / 16000, end / 16000) for clip, end in zip(clips, ends, strict=True)]
    return np.concatenate([*(part for clip in clips for part in (gap, clip)), gap]), spans


def clock(seconds, comma=","):
    milliseconds = round(seconds * 1000)
    hours, minutes = divmod(milliseconds // 60_000, 60)
    return f"{hours:02d}:{minutes:02d}:{milliseconds // 1000 % 60:02d}{comma}{milliseconds % 1000:03d}"


def prompts(language):
    """Asterisk's, each a path and its text."""
    with gzip.open(f"/usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz", "rt") as lines:
        texts = dict(found.groups() for line in lines if (found := re.match(r"([\w-]+): *([^\[(<\n]+)$", line.strip())))
    paths = ((Path(f"/usr/share/asterisk/sounds/{language}/{name}.wav"), text) for name, text in texts.items())
    return [(path, text) for path, text in paths if path.exists()]
