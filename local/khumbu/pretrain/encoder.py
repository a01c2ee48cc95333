"""transformers' HuBERT encoder, new or from a folder."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from khumbu.errors import UserError
from khumbu.pretrain.options import HOP, RECEPTIVE_FIELD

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
