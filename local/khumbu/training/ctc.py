"""For the models of stage 14 and the stage adapt: masking spans of frames, and CTC's loss."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from khumbu.arrays import Array
from khumbu.training.plan import Total


def span_mask(frames: Array, width: int, share: float, span: int, rng: np.random.Generator) -> Array:
    """[clips, width]. Spans start at different frames, may overlap, and never reach into the padding."""
    mask = np.zeros((len(frames), width), bool)
    for row, count in zip(mask, frames.tolist(), strict=True):
        places = max(1, count - span + 1)
        starts = rng.choice(places, min(places, max(1, int(share * count / span + rng.random()))), replace=False)
        row[(starts[:, None] + np.arange(span)).clip(max=count - 1)] = True
    return mask


def ctc_loss(logits: Tensor, frames: Tensor, labels: Tensor, counts: Tensor, blank: int = 0) -> Total:
    """Over the labels of a padded batch. A clip with too few frames for its labels has no loss."""
    log_probs = logits.float().log_softmax(-1).transpose(0, 1)
    losses = F.ctc_loss(log_probs, labels, frames, counts, blank, "none", zero_infinity=True)
    return Total(losses.sum(), int(counts[losses != 0].sum()))
