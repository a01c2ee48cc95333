"""Mimi's and DAC's architectures, from their folders' config.json. Field names and defaults are transformers'."""

import math
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from khumbu.errors import UserError
from khumbu.models.folder import read_description

T = TypeVar("T")


class MimiConfig(msgspec.Struct, frozen=True):
    model_type: Literal["mimi"]
    audio_channels: Literal[1] = 1
    use_causal_conv: bool = True
    pad_mode: Literal["constant", "reflect", "replicate"] = "constant"
    hidden_act: Literal["gelu"] = "gelu"
    sampling_rate: int = 24000
    upsampling_ratios: tuple[int, ...] = (8, 6, 5, 4)
    num_residual_layers: int = 1
    dilation_growth_rate: int = 2
    num_hidden_layers: int = 8
    num_attention_heads: int = 8
    num_key_value_heads: int = 8
    norm_eps: float = 1e-5
    sliding_window: int = 250
    rope_theta: float = 10000.0
    rope_parameters: dict[str, Any] | None = None
    codebook_size: int = 2048
    num_quantizers: int = 32
    num_semantic_quantizers: int = 1

    def __post_init__(self) -> None:
        if not self.use_causal_conv or self.num_key_value_heads != self.num_attention_heads:
            raise ValueError("khumbu takes causal models in which each head has its own keys")

    @property
    def hop(self) -> int:
        return 2 * math.prod(self.upsampling_ratios)


class DacConfig(msgspec.Struct, frozen=True):
    model_type: Literal["dac"]
    sampling_rate: int = 16000
    downsampling_ratios: tuple[int, ...] = (2, 4, 8, 8)
    codebook_size: int = 1024
    num_quantizers: int = msgspec.field(default=9, name="n_codebooks")

    @property
    def hop(self) -> int:
        return math.prod(self.downsampling_ratios)


def read_config(folder: Path, kind: type[T]) -> T:
    try:
        return msgspec.convert(read_description(folder, "config.json"), kind)
    except msgspec.ValidationError as error:
        title = kind.__name__.removesuffix("Config").lower()
        raise UserError(f"--codec-model: {folder} has no config.json that suits --codec {title}: {error}.") from None
