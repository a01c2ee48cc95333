#!/usr/bin/env python3
"""Transcribes audio files with a packed student: transcribe.py FILE...

Stage 13 copies this file beside the model. It needs numpy, onnxruntime, soundfile and soxr, and nothing of khumbu.
"""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1
RATE, HOP = 16000, 160
WORD_BOUNDARY = "\u2581"
_UNSPOKEN = ("<blk>", "<sos/eos>")
_LONGEST_PIECE = 60 * RATE  # a longer file is cut at pauses

Array = NDArray[Any]


def fbank(samples: Array, bins: int) -> Array:
    """Kaldi's log-mel energies, as lhotse computes them."""
    count = (len(samples) + HOP // 2) // HOP
    frames = _frames(np.pad(samples, (120, 400), "symmetric"), 400)[:count]
    frames = frames - frames.mean(1, keepdims=True)
    frames = np.hstack([0.03 * frames[:, :1], frames[:, 1:] - 0.97 * frames[:, :-1]]) * np.hanning(400) ** 0.85
    low, high, *of_frequencies = 1127 * np.log1p(np.array([20, 7600, *np.fft.rfftfreq(512, 1 / RATE)]) / 700)
    centres, spacing = np.linspace(low, high, bins + 2, retstep=True)
    filters = np.maximum(0, 1 - np.abs(np.array(of_frequencies)[:, None] - centres[1:-1]) / spacing)
    energies: Array = np.abs(np.fft.rfft(frames, 512)) ** 2 @ filters
    return np.log(np.maximum(energies, np.finfo(np.float32).eps)).astype(np.float32)


def spectrogram(samples: Array) -> Array:
    """Log power in 161 bins, of windows of 20 ms, with the audio brought to -20 dB."""
    window, level = np.hanning(320), np.sqrt(np.mean(np.square(samples, dtype=np.float64)))
    power: Array = np.abs(np.fft.rfft(_frames(samples * (0.1 / max(level, 1e-10)), 320) * window)) ** 2
    power[:, 1:-1] *= 2
    power /= np.square(window).sum() * RATE
    return np.log(power + 1e-14).astype(np.float32)


def _frames(samples: Array, width: int) -> Array:
    return np.lib.stride_tricks.sliding_window_view(samples, width)[::HOP]


def normalised(features: Array, settings: dict[str, Any]) -> Array:
    mean = features.mean(0) if settings["subtract_own_mean"] else np.array(settings["mean"], np.float32)
    result: Array = (features - mean) / np.array(settings["deviation"], np.float32)
    return result


def greedy_words(best: Iterable[int], tokens: Sequence[str]) -> list[str]:
    """From each frame's likeliest token."""
    pieces = (tokens[number] for number, _ in itertools.groupby(best))
    return "".join(piece for piece in pieces if piece not in _UNSPOKEN).replace(WORD_BOUNDARY, " ").split()


def session_of(model: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # which stalls a busy machine
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Recognizer:
    def __init__(self, folder: str | Path) -> None:
        self.config = json.loads(Path(folder, "config.json").read_bytes())
        if self.config["format"] > FORMAT_VERSION:
            raise ValueError(f"{folder} was packed by a newer khumbu")
        self.tokens = Path(folder, "tokens.txt").read_text(encoding="utf-8").split()[::2]
        self._model = session_of(Path(folder, "model.onnx"))

    def features(self, samples: Array) -> Array:
        """[frames, bins], normalised, from mono samples at 16 kHz."""
        settings = self.config["features"]
        raw = fbank(samples, settings["bins"]) if settings["kind"] == "fbank" else spectrogram(samples)
        return normalised(raw, settings)

    def log_probs(self, features: Array, state: Array | None = None) -> tuple[Array, Array | None]:
        """[frames, tokens], and from an online model the state to give with the next chunk."""
        inputs = {"features": features[None]}
        if shape := self.config["state_shape"]:
            inputs["state"] = np.zeros(shape, np.float32) if state is None else state
        log_probs, *after = self._model.run(None, inputs)
        return log_probs[0], after[0] if after else None

    def transcribe(self, blocks: Iterable[Array], rate: int) -> str:
        """From mono samples at any rate, which may come in blocks."""
        words = []
        for piece in _pieces(_resampled(blocks, rate)):
            if len(piece) >= (self.config["least_frames"] + 2) * HOP:
                words += greedy_words(self.log_probs(self.features(piece))[0].argmax(1).tolist(), self.tokens)
        return " ".join(words)


def _resampled(blocks: Iterable[Array], rate: int) -> Iterator[Array]:
    import soxr

    stream = soxr.ResampleStream(rate, RATE, 1)
    yield from blocks if rate == RATE else map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def _pieces(blocks: Iterable[Array]) -> Iterator[Array]:
    """Each ends in the quietest fifth of a second of its last half."""
    held, half, stretch = np.zeros(0, np.float32), _LONGEST_PIECE // 2, RATE // 5
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > _LONGEST_PIECE:
            end = half + stretch * int(held[half:_LONGEST_PIECE].reshape(-1, stretch).var(1).argmin()) + stretch // 2
            yield held[:end]
            held = held[end:]
    yield held


if __name__ == "__main__":
    import soundfile

    recognizer = Recognizer(Path(__file__).parent)
    for name in sys.argv[1:] or sys.exit(__doc__):
        audio, audio_rate = soundfile.read(name, dtype="float32", always_2d=True)
        print(f"{name}\t{recognizer.transcribe([audio.mean(1)], audio_rate)}")
