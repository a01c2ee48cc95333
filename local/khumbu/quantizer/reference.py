"""multi_quantization's own trainer and search."""

import logging
import random
import sys
from pathlib import Path

import numpy as np
import torch
from multi_quantization import Quantizer, QuantizerTrainer

from khumbu.arrays import Array, Floats
from khumbu.quantizer.checkpoint import from_state
from khumbu.quantizer.codebooks import Classifier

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
