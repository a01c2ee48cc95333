"""The codecs' architectures, from their folders' JSON files. Light enough to check before any work."""

import math
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from khumbu.errors import UserError
from khumbu.models.folder import read_description

# What running in pieces relies on. The 48 kHz model is none of these.
_REQUIRED = {
    "audio_channels": 1,
    "use_causal_conv": True,
    "normalize": False,
    "chunk_length_s": None,
    "norm_type": "weight_norm",
    "pad_mode": "reflect",
}


class EncodecConfig(msgspec.Struct, frozen=True):
    """Field names and defaults are those of transformers' config files."""

    sampling_rate: int = 24000
    upsampling_ratios: tuple[int, ...] = (8, 5, 4, 2)
    num_residual_layers: int = 1
    dilation_growth_rate: int = 2
    num_lstm_layers: int = 2
    codebook_size: int = 1024
    target_bandwidths: tuple[float, ...] = (1.5, 3.0, 6.0, 12.0, 24.0)

    @property
    def hop(self) -> int:
        return math.prod(self.upsampling_ratios)

    def num_codebooks(self, bandwidth: float) -> int:
        if bandwidth not in self.target_bandwidths:
            offered = ", ".join(f"{each:g}" for each in self.target_bandwidths)
            raise UserError(f"--bandwidth {bandwidth:g}: this EnCodec model has only {offered}.")
        bits_a_second = math.log2(self.codebook_size) * math.ceil(self.sampling_rate / self.hop)
        return max(1, int(1000 * bandwidth / bits_a_second))


def read_encodec_config(folder: Path) -> EncodecConfig:
    if folder.is_file():  # the original checkpoints hold weights alone, for the one architecture
        return EncodecConfig()
    fields = read_description(folder, "config.json")
    if fields.get("model_type") != "encodec":
        raise UserError(
            f"--codec-model: {folder} holds a model of type {fields.get('model_type')!r}, not EnCodec. "
            "For Mimi or DAC, give --codec."
        )
    for name, value in _REQUIRED.items():
        if fields.get(name, value) != value:
            raise UserError(
                f"--codec-model: {folder} has {name} = {fields[name]}. khumbu takes mono, causal models such as "
                "facebook/encodec_24khz."
            )
    try:
        return msgspec.convert(fields, EncodecConfig)
    except msgspec.ValidationError as error:
        raise UserError(f"--codec-model: {folder} has a faulty config.json: {error}") from error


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
