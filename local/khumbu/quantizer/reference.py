"""Training with multi_quantization's own trainer."""

import logging
import random
import sys

import numpy as np
import torch
from multi_quantization import QuantizerTrainer

from khumbu.arrays import Array, Floats
from khumbu.quantizer.checkpoint import from_state
from khumbu.quantizer.model import Classifier

_BATCH = 512


def train_with_reference(
    frames: Array, num_codebooks: int, steps: int, seed: int, device: str
) -> tuple[Floats, Classifier]:
    logging.basicConfig(level=logging.INFO, stream=sys.stdout)  # it reports its losses there
    random.seed(seed)
    torch.manual_seed(seed)
    chance = np.random.default_rng(seed)
    trainer = QuantizerTrainer(frames.shape[1], num_codebooks, torch.device(device), steps // 2, steps - steps // 2)
    while not trainer.done():
        trainer.step(torch.tensor(frames[chance.integers(0, len(frames), _BATCH)], dtype=torch.float32, device=device))
    return from_state(trainer.get_quantizer().state_dict())
