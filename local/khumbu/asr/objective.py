"""What the student minimises: CTC, and optionally the cross-entropy of the teacher's codebook indexes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from khumbu.asr.layers import valid_frames
from khumbu.asr.model import DeepSpeech2
from khumbu.quantizer.model import CODEBOOK_SIZE
from khumbu.training.plan import Batch, Total

NO_INDEX = -100
_JOINT_WIDTH = 256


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
        offsets = CODEBOOK_SIZE * torch.arange(indexes.shape[1], device=indexes.device)
        embedded = F.embedding(indexes.clamp(min=0) + offsets, self.embedding.flatten(0, 1)) * (indexes >= 0)[..., None]
        earlier = F.pad(embedded[:, :-1], (0, 0, 1, 0)).cumsum(1)
        return logits + torch.einsum("ftw,twc->ftc", (self.entry(frames)[:, None] + earlier).relu(), self.output)

    def forward(self, frames: Tensor, indexes: Tensor) -> Total:
        logits = self.logits(frames, indexes).flatten(0, 1)
        loss = F.cross_entropy(logits, indexes.flatten(), ignore_index=NO_INDEX, reduction="sum")
        return Total(loss, int((indexes >= 0).sum()))


class StudentObjective(nn.Module):
    def __init__(
        self, student: DeepSpeech2, head: CodebookHead | None = None, layer: int = 0, scale: float = 0
    ) -> None:
        super().__init__()
        self.student, self.codebook_head, self._layer, self._scale = student, head, layer, scale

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
        codebooks = self.codebook_head(output.hidden[self._layer - 1][valid], batch["indexes"][valid])
        return {"loss": Total(ctc.sum + self._scale * codebooks.sum, ctc.size), "ctc": ctc, "codebook": codebooks}
