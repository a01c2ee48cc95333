"""Heads that learn from the teacher's codebook indexes. Each takes frames, and their indexes side by side."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from khumbu.arrays import Floats
from khumbu.quantizer.codebooks import CODEBOOK_SIZE
from khumbu.training.plan import Total

NO_INDEX = -100
_JOINT_WIDTH = 256
_MOST_DIRECTIONS = 256


class CodebookHead(nn.Module):
    """Predicts `targets` indexes from each frame. A joint one also sees the true indexes before each."""

    def __init__(self, width: int, targets: int, joint: bool) -> None:
        super().__init__()
        self.norm, self.direct, self.joint = nn.LayerNorm(width), nn.Linear(width, targets * CODEBOOK_SIZE), joint
        if joint:
            self.entry = nn.Linear(width, _JOINT_WIDTH)
            self.embedding = nn.Parameter(0.1 * torch.randn(targets, CODEBOOK_SIZE, _JOINT_WIDTH))
            self.output = nn.Parameter(torch.zeros(targets, _JOINT_WIDTH, CODEBOOK_SIZE))

    def logits(self, frames: Tensor, indexes: Tensor) -> Tensor:
        """[frames, targets, 256]."""
        frames = self.norm(frames)
        logits: Tensor = self.direct(frames).view(len(frames), -1, CODEBOOK_SIZE)
        if not self.joint:
            return logits
        embedded = F.embedding(_rows(indexes), self.embedding.flatten(0, 1)) * (indexes >= 0)[..., None]
        earlier = F.pad(embedded[:, :-1], (0, 0, 1, 0)).cumsum(1)
        return logits + torch.einsum("ftw,twc->ftc", (self.entry(frames)[:, None] + earlier).relu(), self.output)

    def forward(self, frames: Tensor, indexes: Tensor) -> Total:
        logits = self.logits(frames, indexes).flatten(0, 1)
        loss = F.cross_entropy(logits, indexes.flatten(), ignore_index=NO_INDEX, reduction="sum")
        return Total(loss, int((indexes >= 0).sum()))


class CentresHead(nn.Module):
    """Predicts the sum of the centres that each teacher frame's indexes name.

    To a cross-entropy, a centre beside the right one is as wrong as any other. A squared error knows better.
    """

    centres: Tensor

    def __init__(self, width: int, teacher_frames: int, centres: Floats) -> None:
        """`centres` are as `target_centres` gives them."""
        super().__init__()
        self._books, _, self._directions = centres.shape
        self.norm, self.output = nn.LayerNorm(width), nn.Linear(width, teacher_frames * self._directions)
        self.register_buffer("centres", torch.tensor(centres).flatten(0, 1), persistent=False)

    def forward(self, frames: Tensor, indexes: Tensor) -> Total:
        """Guessing the mean costs ln 256 an index, as a blind guess at it does, so one scale suits both heads."""
        indexes = indexes.reshape(-1, self._books)
        present = indexes[:, 0] >= 0
        meant = F.embedding_bag(_rows(indexes), self.centres, mode="sum")
        errors = (self.output(self.norm(frames)).float().view_as(meant) - meant).square().mean(1)
        return Total(math.log(CODEBOOK_SIZE) * self._books * (errors * present).sum(), self._books * int(present.sum()))


def target_centres(centres: Floats) -> Floats:
    """A quantizer's centres along their main directions, such that their sums have a mean square of 1.

    Each direction's spread becomes its square root, so that a few large ones do not decide the loss.
    """
    rows = (centres - centres.mean(1, keepdims=True)).reshape(-1, centres.shape[2]).astype(np.float64)
    places, spreads, _ = np.linalg.svd(rows, full_matrices=False)
    kept = (places * np.sqrt(spreads))[:, :_MOST_DIRECTIONS].reshape(*centres.shape[:2], -1)
    scaled: Floats = (kept / np.sqrt(np.square(kept).mean((1, 2)).sum() or 1)).astype(np.float32)
    return scaled


def _rows(indexes: Tensor) -> Tensor:
    """In a table that has 256 rows for each column of the indexes."""
    return indexes.clamp(min=0) + CODEBOOK_SIZE * torch.arange(indexes.shape[1], device=indexes.device)
