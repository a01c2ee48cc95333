"""EnCodec's weights by transformers' names, from its folder or from one of the original checkpoints."""

import re
from pathlib import Path

from khumbu.errors import UserError
from khumbu.models.weights import Weights

# The encodec package's names, and transformers' for the same.
_RENAMES = (
    (r"^(encoder|decoder)\.model\.", r"\1.layers."),
    (r"\.(conv\.conv|convtr\.convtr)\.", ".conv."),
    (r"^quantizer\.vq\.layers\.(\d+)\._", r"quantizer.layers.\1."),
)
_FIRST_LAYER = "encoder.layers.0.conv"


def transformers_name(name: str) -> str:
    for old, new in _RENAMES:
        name = re.sub(old, new, name)
    return name


def encodec_weights(model: Path) -> Weights:
    weights = Weights(model, rename=transformers_name)
    if model.is_file() and (f"{_FIRST_LAYER}.weight_g" not in weights or weights.kernel(_FIRST_LAYER).shape[1] != 1):
        raise UserError(f"--codec-model: {model} is not a checkpoint of the mono, causal EnCodec for 24 kHz.")
    return weights
