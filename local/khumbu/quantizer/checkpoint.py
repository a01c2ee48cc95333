"""multi_quantization's checkpoint: the state dict of its `Quantizer`."""

import hashlib
import io
from pathlib import Path

import torch

from khumbu.arrays import Floats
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
