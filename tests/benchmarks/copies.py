"""How many altered copies of real speech are found, and how many different clips are taken for copies."""

import io
import subprocess
import time

import numpy as np
import soundfile
import soxr
from scipy.signal import fftconvolve

from khumbu.audio.fingerprint import fingerprints_of
from khumbu.corpora.sets import copies
from khumbu.corpora.sets.stretches import Index, write_index
from khumbu.storage.disk_table import DiskTable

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


def _by_sox(samples):
    raw = "-t", "f32", "-r", str(RATE), "-c", "1", "-"
    data = (samples / 2).astype(np.float32).tobytes()
    return np.frombuffer(subprocess.check_output(["sox", *raw, *raw, "reverb", "60"], input=data), np.float32)


ALTERATIONS = {
    "MP3, delayed": lambda x: np.pad(_coded(x, format="MP3", compression_level=0.9), (1105, 0)),
    "Opus": lambda x: _coded(x, format="OGG", subtype="OPUS", compression_level=0.96),
    "8 kHz mu-law": lambda x: soxr.resample(_coded(soxr.resample(0.3 * x, 2, 1), format="WAV", subtype="ULAW"), 1, 2),
    "trimmed": _trimmed,
    "speed 0.9": lambda x: soxr.resample(x, 0.9, 1),
    "speed 1.1": lambda x: soxr.resample(x, 1.1, 1),
    "noise at 15 dB": lambda x: x + _CHANCE.normal(0, x.std() / 10**0.75, len(x)),
    "reverberation": _reverberant,
    "sox's reverb 60": _by_sox,
}


def finding_copies(inputs):
    """Gives whether no two different clips were taken for copies."""
    folder = inputs.fresh("copies")
    whole = [soundfile.read(path)[0] for path in sorted(inputs.corpora.glob("LibriSpeech/*/*/*/*.flac"))]
    others = [samples[RATE:] for samples in map(_at_rate, sorted(inputs.corpora.glob("LJSpeech-1.1/wavs/*.wav")))]

    def heard(clips):
        prints, sketches = [], []
        for samples in clips:
            soundfile.write(folder / "clip.wav", samples, RATE, subtype="FLOAT")
            found, sketch = fingerprints_of(str(folder / "clip.wav"), [])
            prints.append(copies.as_row(found.whole))
            sketches.append(sketch)
        return np.frombuffer(b"".join(prints), copies.PRINT), sketches

    def within_other_speech(samples, number):
        return np.r_[others[number % len(others)][:RATE], samples, others[(number + 1) % len(others)][:RATE]]

    def start(seconds):
        return [each[RATE // 2 : round((0.5 + seconds) * RATE)] for each in whole]

    mistaken, pasted = 0, _pasted(whole, folder, heard(whole)[1])
    print(f"Pairs of clips that do share samples, since a reader pasted a word: {len(pasted)}")
    print(f"| {len(whole)} clips | {' | '.join(ALTERATIONS)} | Mistaken |\n|-{'|-' * len(ALTERATIONS)}|-|")
    rows = [("whole", whole, False), ("1 s of each", start(1), False)]
    for name, clips, is_inside in (*rows, *((f"{n} s, inside other speech", start(n), True) for n in (1.2, 2))):
        (originals, sketches), cells, wrong = heard(whole if is_inside else clips), [], 0
        index = _index(folder, sketches)
        for alter in ALTERATIONS.values():
            altered = list(map(alter, clips))
            prints, sketches = heard(map(within_other_speech, altered, range(len(clips))) if is_inside else altered)
            links = copies.alike(DiskTable(copies.PRINT, [originals, prints]))
            first, second = copies.classes(2 * len(clips), [links]).reshape(2, -1)
            is_found, wrong = first == second, wrong + len(first) - len(set(first))
            for number, matches in enumerate(list(index.search(sketch)) for sketch in sketches):
                seconds = sum(each.end - each.start for each in matches if each.recording == number)
                is_found[number] |= seconds > (1 if is_inside else min(1, len(altered[number]) / RATE / 2))
                wrong += any({each.recording, number} not in ({number}, *pasted) for each in matches)
            cells.append(f"{is_found.mean():.0%}")
        print(f"| {name} | {' | '.join(cells)} | {wrong} |", flush=True)
        mistaken += wrong
    return not mistaken + _mistaken_among_takes(inputs, folder)


def _pasted(clips, folder, sketches):
    """The pairs that the search finds among the originals, and whose samples then correlate by over 0.8."""
    index, pairs = _index(folder, sketches), set()
    for number, sketch in enumerate(sketches):
        for match in (each for each in index.search(sketch) if each.recording != number):
            own, at = clips[number][round(match.start * RATE) : round(match.end * RATE)], int(match.other_start * RATE)
            others = (clips[match.recording][start : start + len(own)] for start in range(max(0, at - 8), at + 8))
            if any(len(other) == len(own) and np.corrcoef(own, other)[0, 1] > 0.8 for other in others):
                pairs.add(frozenset((number, match.recording)))
    return pairs


def _at_rate(path):
    return soxr.resample(*soundfile.read(path), RATE)


def _index(folder, sketches):
    write_index(folder, [(sketch, [(0, 1e6)]) for sketch in sketches])
    return Index(folder)


def _mistaken_among_takes(inputs, folder):
    """speechocean762's speakers read many of the same prompts. Each clip is searched for in all of them."""
    started = time.process_time()
    sketches = [fingerprints_of(str(path), [])[1] for path in sorted(inputs.corpora.glob("speechocean762/**/*.opus"))]
    seconds, reading = sum(len(each.signs) for each in sketches) * 64 / 4000, time.process_time() - started
    index, started = _index(folder, sketches), time.process_time()
    wrong = sum(each.recording != number for number, own in enumerate(sketches) for each in index.search(own))
    print(
        f"{len(sketches):,} clips, {seconds / 3600:.1f} h: {wrong} mistaken. Decoding and sketching run at "
        f"{seconds / reading:,.0f}x, and searching at {seconds / (time.process_time() - started):,.0f}x."
    )
    return wrong
