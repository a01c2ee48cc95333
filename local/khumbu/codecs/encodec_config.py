"""An EnCodec model's architecture, from its folder's config.json."""

import math
from pathlib import Path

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
            "--codec names the others."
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
