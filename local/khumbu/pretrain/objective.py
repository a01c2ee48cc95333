"""The encoder that is pre-trained, and its objective: predicting the labels of masked frames."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from khumbu import hardware
from khumbu.errors import UserError
from khumbu.hubert_data.tables import FIRST_ID, PAD
from khumbu.pretrain.options import HOP, RECEPTIVE_FIELD
from khumbu.training.ctc import ctc_loss
from khumbu.training.plan import Batch, Total

_BANDS, _PHASES, _LOWEST_HZ, _HIGHEST_HZ = 128, 4, 40, 7600
_FRONTS: dict[str, dict[str, Any]] = {
    "hubert": {},
    "filterbank": {"conv_dim": (_BANDS * _PHASES,), "conv_kernel": (RECEPTIVE_FIELD,), "conv_stride": (HOP,)}
    | {"conv_bias": True, "feat_extract_norm": "layer", "do_stable_layer_norm": True},
}


def encoder_config(settings: dict[str, Any]) -> Any:
    """A preset's. Whatever it leaves unsaid is HuBERT Base's."""
    return transformers.HubertConfig(
        hidden_size=settings["width"],
        intermediate_size=4 * settings["width"],
        num_hidden_layers=settings["layers"],
        num_attention_heads=settings["heads"],
        num_conv_pos_embeddings=settings["positions"],
        layerdrop=settings["layerdrop"],
        activation_dropout=0.0,
        **_FRONTS[settings["front"]],
        **dict.fromkeys(("hidden_dropout", "attention_dropout", "feat_proj_dropout"), settings["dropout"]),
    )


def load_encoder(folder: Path, config: Any = None) -> Any:
    transformers.logging.disable_progress_bar()
    try:
        encoder, found = transformers.HubertModel.from_pretrained(
            folder, config=config, output_loading_info=True, dtype=torch.float32
        )
    except Exception as error:  # transformers raises many kinds
        raise UserError(f"--init-model {folder} cannot be loaded: {str(error).splitlines()[0]}") from None
    if missing := set(found["missing_keys"]) - {"masked_spec_embed"}:
        raise UserError(f"--init-model {folder} lacks {min(missing)}, which its architecture calls for.")
    return encoder


@torch.no_grad()
def new_encoder(config: Any, rate: int) -> Any:
    """A lone convolution starts as windowed sinusoids on the mel scale. Rectified, a band's phases give its size."""
    encoder = transformers.HubertModel(config)
    if len(config.conv_dim) == 1:
        mels = np.linspace(np.log1p(_LOWEST_HZ / 700), np.log1p(min(_HIGHEST_HZ, 0.475 * rate) / 700), _BANDS)
        hertz = 700 * np.expm1(mels)
        turns = hertz[:, None, None] * np.arange(RECEPTIVE_FIELD) / rate + np.arange(_PHASES)[:, None] / _PHASES
        filters = (
            np.cos(2 * np.pi * turns) * np.hanning(RECEPTIVE_FIELD) * hertz[:, None, None] / 1000
        )  # highs are faint
        conv = encoder.feature_extractor.conv_layers[0].conv
        conv.weight.copy_(torch.from_numpy(filters).view_as(conv.weight))
        conv.bias.normal_(0, 0.05)  # beside which a frame's loudness outlasts the norm
    return encoder


_PROJECTION, _TEMPERATURE = 64, 0.1


def _keep_in_float32_on_cpu(module: Any) -> None:
    forward = module.forward

    def exact(x: Tensor) -> Any:
        with torch.autocast("cpu", enabled=False):
            return forward(x.float() if x.is_cpu else x)

    module.forward = exact


class _Encoded(nn.Module):
    def __init__(self, hubert: Any, conv_gradient: float) -> None:
        super().__init__()
        self.hubert, self._conv_gradient = hubert, conv_gradient
        hubert.feature_extractor._requires_grad = False  # of the audio, which only gradient checkpointing needs
        positions = hubert.encoder.pos_conv_embed.conv
        if not hardware.bfloat16_suits_groups_of(positions.in_channels // positions.groups):
            _keep_in_float32_on_cpu(positions)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The last layer's output, and the convolutions' mean square."""
        squares = []

        def after_convolutions(module: nn.Module, inputs: object, features: Tensor) -> None:
            if features.requires_grad and self._conv_gradient != 1:
                features.register_hook(lambda gradient: gradient * self._conv_gradient)
            squares.append(features.float().square().mean())

        audio, lengths = batch["audio"], batch["lengths"]
        heard = torch.arange(audio.shape[1], device=audio.device) < lengths[:, None] if batch["is_padded"] else None
        with self.hubert.feature_extractor.register_forward_hook(after_convolutions):
            hidden = self.hubert(audio, attention_mask=heard, mask_time_indices=batch["mask"]).last_hidden_state
        return hidden, squares[0]


class MaskedPrediction(_Encoded):
    """For each masked frame: each codebook's cross-entropy, a penalty on the convolutions, and the CQT's error."""

    def __init__(self, hubert: Any, conv_gradient: float, penalty: float, sizes: list[int], cqt_bins: int) -> None:
        super().__init__(hubert, conv_gradient)
        width, self._penalty = hubert.config.hidden_size, penalty
        self.projections = nn.Linear(width, _PROJECTION * len(sizes))
        self.embeddings = nn.ParameterList(torch.randn(size, _PROJECTION) / _PROJECTION**0.5 for size in sizes)
        self.cqt_head = nn.Linear(width, cqt_bins) if cqt_bins > 0 else None

    def forward(self, batch: Batch) -> dict[str, Total]:
        hidden, mean_square = self.encode(batch)
        chosen = batch["mask"] & (batch["labels"] != PAD).all(-1)
        hidden, labels = hidden[chosen], batch["labels"][chosen] - FIRST_ID
        count, totals = len(labels), {}
        loss = self._penalty * mean_square * count
        projected = F.normalize(self.projections(hidden).float().unflatten(1, (-1, _PROJECTION)), dim=-1) / _TEMPERATURE
        for book, (guess, embeddings) in enumerate(zip(projected.unbind(1), self.embeddings, strict=True)):
            logits = (guess @ F.normalize(embeddings, dim=-1).T).float()
            loss = loss + F.cross_entropy(logits, labels[:, book], reduction="sum")
            if book == 0:
                totals["accuracy"] = Total((logits.argmax(1) == labels[:, 0]).sum(), count)
        if "commonest" in batch:
            totals["commonest"] = Total((labels[:, 0] == batch["commonest"] - FIRST_ID).sum(), count)
        if self.cqt_head:
            target = batch["cqt"][:, : chosen.shape[1]][chosen]
            totals["cqt"] = Total((self.cqt_head(hidden).float() - target).square().mean(1).sum(), count)
            loss = loss + totals["cqt"].sum
        return {"loss": Total(loss, count)} | totals


class Transcription(_Encoded):
    """CTC over a dictionary, with id 0 as the blank. Its weights have the names of transformers' HubertForCTC."""

    def __init__(self, hubert: Any, conv_gradient: float, size: int) -> None:
        super().__init__(hubert, conv_gradient)
        self.lm_head = nn.Linear(hubert.config.hidden_size, FIRST_ID + size)

    def forward(self, batch: Batch) -> dict[str, Total]:
        logits, labels = self.lm_head(self.encode(batch)[0]), batch["labels"]
        return {"loss": ctc_loss(logits, batch["frames"], labels, (labels != PAD).sum(1))}
