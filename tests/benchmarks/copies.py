"""How many altered copies of real speech are found, and how many different clips are taken for copies."""

import io

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve

from khumbu.audio.fingerprint import listen
from khumbu.corpora.sets import copies

RATE = 16000
_CHANCE = np.random.default_rng(0)


def _coded(samples, **form):
    soundfile.write(file := io.BytesIO(), samples, RATE, **form)
    file.seek(0)
    return soundfile.read(file)[0]


def _trimmed(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.03 * np.abs(samples).max())
    return samples[loud[0] : loud[-1]]


def _reverberant(samples):
    return fftconvolve(samples, np.r_[1, _CHANCE.normal(0, 0.03, 4000) * np.exp(-np.arange(4000) / 700)]) / 2


ALTERATIONS = {
    "MP3, delayed": lambda x: np.pad(_coded(x, format="MP3", compression_level=0.9), (1105, 0)),
    "Opus": lambda x: _coded(x, format="OGG", subtype="OPUS", compression_level=0.96),
    "8 kHz mu-law": lambda x: soxr.resample(_coded(soxr.resample(0.3 * x, 2, 1), format="WAV", subtype="ULAW"), 1, 2),
    "trimmed": _trimmed,
    "speed 0.9": lambda x: soxr.resample(x, 0.9, 1),
    "speed 1.1": lambda x: soxr.resample(x, 1.1, 1),
    "noise at 15 dB": lambda x: x + _CHANCE.normal(0, x.std() / 10**0.75, len(x)),
    "reverberation": _reverberant,
}


def finding_copies(inputs):
    """Gives whether no two different clips were taken for copies."""
    scratch = inputs.fresh("copies") / "clip.wav"
    whole = [soundfile.read(path)[0] for path in sorted(inputs.corpora.glob("LibriSpeech/*/*/*/*.flac"))]

    def prints(clips):
        rows = []
        for samples in clips:
            soundfile.write(scratch, samples, RATE, subtype="FLOAT")
            rows.append(copies.as_row(listen(str(scratch), []).whole))
        return np.frombuffer(b"".join(rows), copies.PRINT)

    mistaken = 0
    print(f"| {len(whole)} clips | {' | '.join(ALTERATIONS)} | Mistaken |\n|-{'|-' * len(ALTERATIONS)}|-|")
    for name, clips in (("whole", whole), ("1 s of each", [each[RATE // 2 : 3 * RATE // 2] for each in whole])):
        originals, cells, wrong = prints(clips), [], 0
        for alter in ALTERATIONS.values():
            both = np.concatenate([originals, prints(map(alter, clips))])
            first, second = copies.classes(len(both), copies.alike(both)).reshape(2, -1)
            cells.append(f"{(first == second).mean():.0%}")
            wrong += len(first) - len(set(first))
        print(f"| {name} | {' | '.join(cells)} | {wrong} |")
        mistaken += wrong
    return not mistaken
