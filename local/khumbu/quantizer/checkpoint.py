"""multi_quantization's side: its checkpoint, its trainer and its search."""

import hashlib
import io
import logging
import random
import sys
from pathlib import Path

import numpy as np
import torch
from multi_quantization import Quantizer, QuantizerTrainer

from khumbu.arrays import Array, Floats
from khumbu.errors import UserError
from khumbu.models.weights import readers
from khumbu.quantizer.codebooks import CODEBOOK_SIZE, Classifier

_SCALE_SPEED = 10  # a stored scale s stands for the factor exp(10 s)


def save_checkpoint(path: Path, centres: Floats, classifier: Classifier) -> str:
    """Gives the quantizer's id. It comes from the centres, so the same quantizer is the same file."""
    identity = hashlib.sha256(centres.tobytes()).hexdigest()[:8]
    state = {
        "centers": torch.tensor(centres),
        "logits_scale": torch.zeros(()),
        "centers_scale": torch.zeros(()),
        "id_buf": torch.tensor(list(identity.encode()), dtype=torch.uint8),
        "to_logits.weight": torch.tensor(classifier.weight),
        "to_logits.bias": torch.tensor(classifier.bias),
    }
    data = io.BytesIO()
    torch.save(state, data)
    path.write_bytes(data.getvalue())
    return identity


def load_checkpoint(path: Path) -> tuple[Floats, Classifier]:
    try:
        centres, classifier = from_state({name: torch.tensor(read()) for name, read in readers(path).items()})
    except KeyError as missing:
        raise UserError(f"{path} is not a multi_quantization checkpoint: it lacks {missing}.") from None
    if centres.ndim != 3 or centres.shape[1] != CODEBOOK_SIZE:
        raise UserError(f"{path} has centres of shape {centres.shape}; each codebook must have {CODEBOOK_SIZE}.")
    return centres, classifier


def from_state(state: dict[str, torch.Tensor]) -> tuple[Floats, Classifier]:
    """The centres and the classifier, with their scales folded in."""

    def scaled(name: str, scale: str) -> Floats:
        values: Floats = (state[name] * (_SCALE_SPEED * state[scale]).exp()).detach().float().cpu().numpy()
        return values

    bias = state["to_logits.bias"].detach().float().cpu().numpy().copy()
    return scaled("centers", "centers_scale"), Classifier(scaled("to_logits.weight", "logits_scale"), bias)


_BATCH = 512
_FRAMES_A_SEARCH = 64


def train_with_reference(
    frames: Array, num_codebooks: int, steps: int, seed: int, device: str
) -> tuple[Floats, Classifier]:
    logging.basicConfig(level=logging.INFO, stream=sys.stdout)  # it reports its losses there
    random.seed(seed)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    trainer = QuantizerTrainer(frames.shape[1], num_codebooks, torch.device(device), steps // 2, steps - steps // 2)
    while not trainer.done():
        trainer.step(torch.tensor(frames[rng.integers(0, len(frames), _BATCH)], dtype=torch.float32, device=device))
    return from_state(trainer.get_quantizer().state_dict())


@torch.no_grad()
def encode_with_reference(checkpoint: Path, frames: Array, device: str) -> Array:
    """The indexes that icefall would get from this checkpoint."""
    state = torch.load(checkpoint, weights_only=True)
    books, size, dimensions = state["centers"].shape
    quantizer = Quantizer(dimensions, size, books)
    quantizer.load_state_dict(state)
    blocks = torch.tensor(frames, device=device).float().split(_FRAMES_A_SEARCH)
    return torch.cat(list(map(quantizer.to(device).encode, blocks))).cpu().numpy()
