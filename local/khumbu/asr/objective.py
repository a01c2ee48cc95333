"""What the student minimises: CTC, and optionally a head's loss on each teacher's codebook indexes."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import nn

from khumbu.asr.layers import valid_frames
from khumbu.asr.model import DeepSpeech2
from khumbu.table.columns import numbered
from khumbu.training.plan import Batch, Total


class StudentObjective(nn.Module):
    def __init__(
        self,
        student: DeepSpeech2,
        head: nn.Module | None = None,
        layer: int = 0,
        scale: float = 0,
        other_heads: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.student, self.codebook_head, self._layer, self._scale = student, head, layer, scale
        self.other_heads = nn.ModuleList(other_heads)

    def forward(self, batch: Batch) -> dict[str, Total]:
        """The loss is summed over each utterance. One whose text cannot fit its frames counts for nothing."""
        output = self.student(batch["features"], batch["lengths"])
        fits = output.lengths >= batch["least_frames"]
        log_probs, tokens = output.log_probs.transpose(0, 1), batch["tokens"]
        losses = F.ctc_loss(log_probs, tokens, output.lengths, batch["token_counts"], 0, "none", zero_infinity=True)
        ctc = Total(losses.sum(), int(fits.sum()))
        if self.codebook_head is None or "indexes" not in batch:
            return {"loss": ctc}
        valid = valid_frames(output.lengths * fits, log_probs.shape[0])
        hidden, heads = output.hidden[self._layer - 1][valid], enumerate([self.codebook_head, *self.other_heads])
        own = {numbered("codebook", n): head(hidden, batch[numbered("indexes", n)][valid]) for n, head in heads}
        # Their mean, so that one scale suits any number of teachers.
        distilled = sum(each.sum for each in own.values()) / len(own)
        return {"loss": Total(ctc.sum + self._scale * distilled, ctc.size), "ctc": ctc} | own
