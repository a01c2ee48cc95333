"""What the training loop is told, and what it asks of the thing that it trains."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import msgspec

from khumbu.code.reference import Reference

if TYPE_CHECKING:
    import torch

Batch = dict[str, Any]  # tensors, and "seconds" of audio


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """The learning rate never depends on `num_epochs`, so a continued run equals a longer one."""

    num_epochs: int
    lr: float
    lr_schedule: str = "decay"
    lr_decay: float = 1.0
    max_updates: int | None = None  # the run ends there, and after the warm-up the rate falls evenly towards it
    warmup_steps: int = 0
    weight_decay: float = 0.0
    is_decay_coupled: bool = False  # an L2 penalty in the gradient, as PaddleSpeech has it, and not AdamW's
    betas: tuple[float, float] = (0.9, 0.98)
    eps: float = 1e-8
    grad_clip: float = 0.0
    accum_grad: int = 1
    precision: str = "auto"
    average_epochs: int = 1
    judged_by: str = "loss"  # the figure of validation by which an epoch is the best
    patience: int | None = None  # the run ends after so many epochs without a new best
    seed: int = 0
    flags: str = "--"  # how the options that set these start, for messages

    def learning_rate(self, epoch: int, update: int) -> float:
        """Both count from 1."""
        warmup = max(1, self.warmup_steps)
        fall = self.lr_decay ** (epoch - 1) if self.lr_schedule == "decay" else min(1, math.sqrt(warmup / update))
        if self.max_updates and update > warmup:
            fall = (self.max_updates - update + 1) / (self.max_updates - warmup)
        return self.lr * min(1, update / warmup) * fall

    def best_epoch(self, history: list[dict[str, float]]) -> int:
        """Of equal ones, the last. It is 0 before the first."""
        figures = [each.get(f"valid_{self.judged_by}", math.inf) for each in history]
        return len(figures) - figures[::-1].index(min(figures)) if figures else 0


class Total(NamedTuple):
    """A sum over a batch, with what it is averaged over."""

    sum: "torch.Tensor"
    size: float


class Experiment(Protocol):
    """A model with its data. Calling `objective` on a batch gives totals by name, of which "loss" is minimised."""

    objective: "torch.nn.Module"
    identity: str  # of the data; a place in an epoch means nothing once it changes

    def training_batches(self, epoch: int) -> Sequence[Any]:
        """What `load` takes, in the epoch's order. It is the same in every process."""

    def validation_batches(self) -> Sequence[Any]: ...

    def load(self, batch: Any, seed: int | None) -> Batch:
        """Augmented by the seed, or with None not at all."""


class Session(msgspec.Struct):
    """All that a training process is told."""

    experiment: Reference  # to a class that takes the work directory and this
    folder: str
    plan: Plan
    data: dict[str, Any]  # for that class
