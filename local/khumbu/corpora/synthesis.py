"""Seeded sentences from a small vocabulary, spoken by espeak-ng."""

import ctypes
import io
import itertools
import random
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import espeakng_loader
import numpy as np
import soundfile
import soxr

from khumbu.arrays import Floats
from khumbu.corpora.demo import VOICES
from khumbu.digests import rank
from khumbu.errors import UserError

SAMPLING_RATE = 16000
# A sentence takes one word from each row.
GRAMMAR = (
    "TWO THREE FOUR FIVE SIX SEVEN",
    "HAPPY LITTLE YOUNG QUIET BRAVE TIRED",
    "DOGS CHILDREN FARMERS HORSES SISTERS TEACHERS",
    "FOUND CARRY WATCH PAINTED WANT BRING",
    "RED GREEN YELLOW BLACK WHITE BROWN",
    "APPLES BOXES FLOWERS STONES WINDOWS TABLES",
)
_NOTICE = "This is synthetic speech, made by espeak-ng for khumbu's demo. No person spoke it.\n"
_EDGE_SECONDS = 0.08
_NOISE_LEVEL = 3e-4  # real recordings never have digital silence

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)
_SYNCHRONOUS, _DONT_EXIT, _UTF8, _RATE, _PITCH = 2, 0x8000, 1, 1, 3


def sentences(set_name: str, seed: int) -> Iterator[str]:
    """Every few sentences use each word once. A sentence's rank gives it to one set, so none is in two."""
    rng = random.Random(f"{seed} {set_name}")
    rows = [row.split() for row in GRAMMAR]
    while True:
        batch = [" ".join(words) for words in zip(*(rng.sample(row, len(row)) for row in rows), strict=True)]
        if all(list(VOICES)[rank(sentence, seed) % len(VOICES)] == set_name for sentence in batch):
            yield from batch


class _Espeak:
    def __init__(self, library: Any, data: Path) -> None:
        self._library = library
        self._rate = library.espeak_Initialize(_SYNCHRONOUS, 0, bytes(data), _DONT_EXIT)
        if self._rate <= 0:
            raise UserError(f"espeak-ng cannot start with its data in {data}.")
        self._pieces: list[bytes] = []
        self._callback = _CALLBACK(self._receive)  # kept, or it would be freed while espeak holds it
        library.espeak_SetSynthCallback(self._callback)

    def _receive(self, samples: Any, count: int, events: Any) -> int:
        if count > 0:
            self._pieces.append(ctypes.string_at(samples, 2 * count))
        return 0

    def speak(self, text: str, voice: str, words_a_minute: int, pitch: int) -> Floats:
        self._library.espeak_SetVoiceByName(f"en-us+{voice}".encode())
        self._library.espeak_SetParameter(_RATE, words_a_minute, 0)
        self._library.espeak_SetParameter(_PITCH, pitch, 0)
        self._library.espeak_ng_SetRandSeed(ctypes.c_long(1))
        self._pieces.clear()
        data = text.lower().encode()
        self._library.espeak_Synth(data, ctypes.c_size_t(len(data) + 1), 0, 0, 0, _UTF8, None, None)
        samples = np.frombuffer(b"".join(self._pieces), np.int16) / np.float32(32768)
        resampled: Floats = soxr.resample(np.trim_zeros(samples), self._rate, SAMPLING_RATE)
        return resampled


@contextmanager
def _fresh_espeak() -> Iterator[_Espeak]:
    """A private copy of the library: its state carries over, and a set must not depend on the one before.

    The link keeps the data's path within the 160 bytes that espeak has room for.
    """
    with tempfile.TemporaryDirectory() as folder:
        library = shutil.copy(espeakng_loader.get_library_path(), folder)
        data = Path(folder, "espeak-ng-data")
        data.symlink_to(espeakng_loader.get_data_path())
        yield _Espeak(ctypes.CDLL(library), data)


def synthetic_files(name: str, count: int, seed: int) -> Iterator[tuple[str, bytes]]:
    """A set in LibriSpeech's layout: each file's place in the set's folder, and its contents."""
    voices, first_speaker = VOICES[name], 100 * (1 + list(VOICES).index(name))
    transcripts: dict[str, list[str]] = {}
    with _fresh_espeak() as espeak:
        for number, text in enumerate(itertools.islice(sentences(name, seed), count)):
            turn, voice = divmod(number, len(voices))
            speaker = first_speaker + voice
            utterance = f"{speaker}-1-{turn:04d}"
            rng = np.random.default_rng(rank(utterance, seed))
            speech = espeak.speak(text, voices[voice], int(rng.integers(170, 200)), int(rng.integers(35, 65)))
            samples = np.pad(speech * rng.uniform(0.4, 0.8), round(_EDGE_SECONDS * SAMPLING_RATE))
            noisy = samples + rng.normal(0, _NOISE_LEVEL, len(samples))
            soundfile.write(flac := io.BytesIO(), noisy, SAMPLING_RATE, format="FLAC")
            yield f"{speaker}/1/{utterance}.flac", flac.getvalue()
            transcripts.setdefault(f"{speaker}/1/{speaker}-1.trans.txt", []).append(f"{utterance} {text}\n")
    yield from ((path, "".join(lines).encode()) for path, lines in transcripts.items())
    yield "SYNTHETIC.txt", _NOTICE.encode()
