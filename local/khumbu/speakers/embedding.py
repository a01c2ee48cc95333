"""Speaker embeddings, from an ONNX model with WeSpeaker's interface, or from Resemblyzer's weights."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from khumbu.arrays import Floats
from khumbu.errors import UserError
from khumbu.speakers.turns import RATE, SAMPLES_A_TICK

_WIDTH = 400  # samples in a frame
_LEAST_SAMPLES = RATE // 2  # a shorter piece is repeated

Embedder = Callable[[Floats], Floats]


def load_embedder(path: Path) -> Embedder:
    """It gives a vector of length 1 for a few seconds of speech, whatever their loudness; or zeros if it fails."""
    model = _resemblyzer(path) if path.suffix == ".pt" else _wespeaker(path)

    def embed(samples: Floats) -> Floats:
        samples = np.resize(samples, max(len(samples), _LEAST_SAMPLES))
        vector = model(samples / (np.sqrt(np.square(samples).mean()) + np.float32(1e-9)))
        return unit(vector) if np.isfinite(vector).all() else np.zeros_like(vector)

    return embed


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-12))
    return scaled


def _wespeaker(path: Path) -> Embedder:
    """The model takes [batch, frames, 80] of Kaldi's fbank with a Hamming window, less each bin's mean."""
    from khumbu.features.fbank import MelEnergies, floored_log, mel_filters
    from khumbu.models.device import Device
    from khumbu.models.onnx import open_session

    filters = mel_filters(80, low_hz=20, high_hz=RATE / 2, width=_WIDTH, sampling_rate=RATE)
    window, trial = np.hamming(_WIDTH).astype(np.float32), np.ones((1, 100, 80), np.float32)
    run = open_session(path, trial, 2, "an ONNX model from [batch, frames, 80] of fbank to speaker embeddings")
    energies = MelEnergies(RATE, SAMPLES_A_TICK, preemphasis=0.97, window=window, filters=filters, device=Device.cpu())

    def embed(samples: Floats) -> Floats:
        features = floored_log(energies(1000 * samples))  # about the level of speech in 16 bits
        return run((features - features.mean(0))[None]).ravel()

    return embed


def _resemblyzer(path: Path) -> Embedder:
    """Three LSTMs on 40 mel powers, which were trained on 1.6 s at a time, from about -30 dBFS."""
    import torch
    from transformers.audio_utils import mel_filter_bank

    network = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(40, 256, 3), "linear": torch.nn.Linear(256, 256)})
    try:
        state = torch.load(path, "cpu", weights_only=True)["model_state"]
        network.load_state_dict({name: each for name, each in state.items() if name.startswith(tuple(network))})
    except Exception:  # torch raises many kinds for another file
        raise UserError(f"{path} is not Resemblyzer's pretrained.pt. Any other model must be in ONNX.") from None
    filters = torch.tensor(mel_filter_bank(_WIDTH // 2 + 1, 40, 0, RATE / 2, RATE, "slaney", "slaney")).float()

    @torch.inference_mode()
    def embed(samples: Floats) -> Floats:
        wave, window = torch.from_numpy(samples) * 10 ** (-30 / 20), torch.hann_window(_WIDTH)
        powers = torch.stft(wave, _WIDTH, SAMPLES_A_TICK, window=window, return_complex=True).abs().square().T @ filters
        length = min(160, len(powers))
        firsts = np.linspace(0, len(powers) - length, -(-len(powers) // length)).astype(int)
        last = network["lstm"](torch.stack([powers[first : first + length] for first in firsts], 1))[0][-1]
        mean: Floats = unit(network["linear"](last).relu().numpy()).mean(0)
        return mean

    return embed
