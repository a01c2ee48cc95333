"""A student's shape, and the presets. Light enough for planning."""

from collections.abc import Mapping
from typing import Any

import msgspec

from khumbu.errors import UserError

_SMALL = {"front": "narrow", "rnn_type": "lstm", "warmup_steps": 100, "weight_decay": 0.01, "grad_clip": 100.0}
_PUBLISHED = {
    "front": "wide",
    "num_rnn_layers": 3,
    "warmup_steps": 0,
    "weight_decay": 1e-6,
    "dropout": 0.0,
    "warp": 0.0,
}
PRESETS: dict[str, dict[str, Any]] = {
    "demo": _SMALL
    | {"rnn_size": 96, "num_rnn_layers": 2, "dropout": 0.1, "warp": 0.15}
    | {"num_epochs": 14, "lr": 4e-3, "lr_decay": 0.88, "max_duration": 16.0},
    "small": _SMALL
    | {"rnn_size": 192, "num_rnn_layers": 3, "dropout": 0.1, "warp": 0.1}
    | {"num_epochs": 16, "lr": 2e-3, "lr_decay": 0.9, "max_duration": 60.0},
    "base": _PUBLISHED
    | {"rnn_type": "gru", "rnn_size": 1024}
    | {"num_epochs": 50, "lr": 5e-4, "lr_decay": 1.0, "grad_clip": 5.0, "batch_size": 64},
    "published": _PUBLISHED
    | {"rnn_type": "rnn", "rnn_size": 2048}
    | {"num_epochs": 80, "lr": 2e-3, "lr_decay": 0.83, "grad_clip": 3.0, "batch_size": 64},
}
PUBLISHED_PRESETS = ("base", "published")
_PUBLISHED_ONLINE = {"front": "narrow", "rnn_type": "lstm", "rnn_size": 1024, "num_rnn_layers": 4}


class Architecture(msgspec.Struct, frozen=True):
    model_type: str
    front: str  # two 3x3 convolutions to 25 Hz (narrow), or the published offline ones to 33 Hz (wide)
    rnn_type: str
    rnn_size: int
    num_rnn_layers: int

    @property
    def is_online(self) -> bool:
        return self.model_type == "online"

    @property
    def stride(self) -> int:
        return 3 if self.front == "wide" else 4

    @property
    def first_centre(self) -> int:
        """The input frame at the middle of the first output's."""
        return 0 if self.front == "wide" else 3

    @property
    def least_frames(self) -> int:
        return 2 * self.first_centre + 1

    def output_frames(self, frames: Any) -> Any:
        """For a number, or a tensor of them."""
        return (frames - self.least_frames) // self.stride + 1


def with_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's values, under those that the user gave."""
    values, is_online = (
        {"batch_size": None, "max_duration": None} | PRESETS[given["preset"]],
        given["model_type"] == "online",
    )
    if is_online and values["front"] == "wide":
        values |= _PUBLISHED_ONLINE
    if given.get("batch_size") or given.get("max_duration"):
        values |= {"batch_size": None, "max_duration": None}
    values |= {name: given[name] for name in values if given.get(name) is not None}
    if is_online and values["rnn_type"] == "rnn":
        raise UserError("--rnn-type rnn is for the offline model; the online one takes lstm or gru.")
    return values | {"model_type": given["model_type"]}
