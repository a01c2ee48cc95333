"""The models' sizes, and how each is trained. Light enough for planning."""

from collections.abc import Mapping
from typing import Any

_ENDLESS = 10**6  # epochs, for a run that ends by its updates
_COMMON = {
    "mask_prob": 0.8,
    "mask_length": 5,
    "max_updates": None,
    "pretrain_accum_grad": 1,
    "augmentation_effects": (),
    "inbatch_noise_augment_len_range": (8000, 24000),
    "inbatch_noise_augment_number_range": (1, 3),
}
# Seven convolutions from random weights take many hours to learn a spectrum. The smaller models start with one.
_FILTERBANK = _COMMON | {"front": "filterbank", "conv_gradient": 1.0, "feature_penalty": 0.0, "layerdrop": 0.0}
PRESETS: dict[str, dict[str, Any]] = {
    "demo": _FILTERBANK
    | {"width": 128, "layers": 2, "heads": 4, "positions": 16, "dropout": 0.0}
    | {"crop_seconds": 2, "least_seconds": 1, "cqt_loss_bin_dataloader": 84}
    | {"pretrain_epochs": 12, "pretrain_lr": 2e-3, "pretrain_warmup_steps": 100, "pretrain_max_duration": 8.0},
    "small": _FILTERBANK
    | {"width": 256, "layers": 6, "heads": 4, "positions": 64, "dropout": 0.1}
    | {"crop_seconds": 5, "least_seconds": 2, "cqt_loss_bin_dataloader": 84}
    | {"pretrain_epochs": 50, "pretrain_lr": 1e-3, "pretrain_warmup_steps": 500, "pretrain_max_duration": 40.0},
    "mert-95m": _COMMON
    | {"front": "hubert", "conv_gradient": 0.1, "feature_penalty": 10.0, "layerdrop": 0.05}
    | {"width": 768, "layers": 12, "heads": 12, "positions": 128, "dropout": 0.1}
    | {"crop_seconds": 5, "least_seconds": 3, "cqt_loss_bin_dataloader": 336}
    | {"pretrain_epochs": _ENDLESS, "pretrain_lr": 5e-4, "pretrain_warmup_steps": 32_000, "pretrain_max_duration": 80.0}
    | {"max_updates": 400_000, "augmentation_effects": ("inbatch_noise_augment",)}
    | {"inbatch_noise_augment_len_range": (12000, 24001), "inbatch_noise_augment_number_range": (1, 4)},
}
_USUAL_PROBABILITY = 0.5


def sample_rate_of(given: Mapping[str, Any]) -> int:
    return given.get("sample_rate") or (24000 if given["pretrain_preset"] == "mert-95m" else 16000)


def with_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's values, under those that the user gave."""
    values, rate = dict(PRESETS[given["pretrain_preset"]]), sample_rate_of(given)
    values |= {
        "max_sample_size": values.pop("crop_seconds") * rate,
        "min_sample_size": values.pop("least_seconds") * rate,
    }
    if given.get("max_updates"):
        values["pretrain_epochs"] = _ENDLESS
    if given.get("fine_tuning"):
        values |= {"min_sample_size": 0, "mask_prob": 0.1, "cqt_loss_bin_dataloader": -1, "augmentation_effects": ()}
    effects = (values if given.get("augmentation_effects") is None else given)["augmentation_effects"]
    values["augmentation_probs"] = (_USUAL_PROBABILITY,) * len(effects)
    values |= {name: given[name] for name in values if given.get(name) is not None}
    return values | {"sample_rate": rate}
