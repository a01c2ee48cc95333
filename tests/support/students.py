"""Tiny students, and batches and experiments for them."""

import torch
from torch.nn.utils.rnn import pad_sequence

from khumbu.asr.architecture import Architecture
from khumbu.asr.experiment import StudentObjective
from khumbu.asr.layers import BatchNorm
from khumbu.asr.model import DeepSpeech2
from khumbu.asr.vocabulary import least_frames

BINS, TOKENS = 20, 8
# For run.sh.
TINY = "--preset", "demo", "--rnn-size", "8", "--num-rnn-layers", "2", "--precision", "float32", "--num-epochs", "2"


def model(shape, dropout=0.0):
    """Its norms are moved off the identity, which would hide a missing one."""
    torch.manual_seed(0)
    built = DeepSpeech2(Architecture(*shape.split(), 12, 2), BINS, TOKENS, dropout).eval().requires_grad_(False)
    for name, tensor in built.state_dict().items():
        tensor += 0.2 * torch.rand_like(tensor) if "norm" in name else 0
    return built


def batch(lengths, tokens):
    features = [torch.randn(n, BINS, generator=torch.Generator().manual_seed(n)) for n in lengths]
    return {
        "features": pad_sequence(features, batch_first=True),
        "lengths": torch.tensor(lengths),
        "tokens": pad_sequence(list(map(torch.tensor, tokens)), batch_first=True),
        "token_counts": torch.tensor(list(map(len, tokens))),
        "least_frames": torch.tensor(list(map(least_frames, tokens))),
        "seconds": sum(lengths) / 100,
    }


class Experiment:
    """Each batch is a list of lengths, which stand for the utterances."""

    identity = "the same"

    def __init__(self, batches, validation=(), dropout=0.0, frozen=True):
        self.objective = StudentObjective(model("offline narrow gru", dropout).requires_grad_())
        self._batches, self._validation = batches, validation
        for norm in filter(lambda module: isinstance(module, BatchNorm), self.objective.modules()):
            norm.frozen = frozen

    def training_batches(self, epoch):
        return self._batches

    def validation_batches(self):
        return self._validation

    def load(self, lengths, seed):
        return batch(lengths, [[3 + n % 5, 3, 4][: 1 + n % 3] if n > 10 else [3, 3, 3] for n in lengths])
