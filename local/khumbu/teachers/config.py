"""A teacher's architecture, from its folder's JSON files. Light enough to check before any work."""

import math
from pathlib import Path
from typing import Any, Literal

import msgspec

from khumbu.errors import UserError
from khumbu.models.folder import read_description

ACTIVATIONS = ("gelu", "gelu_python", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish")


class TeacherConfig(msgspec.Struct, frozen=True):
    """Field names and defaults are those of transformers' config files."""

    model_type: str
    architectures: list[str] | None = None
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-5
    do_stable_layer_norm: bool = False
    conv_kernel: tuple[int, ...] = (10, 3, 3, 3, 3, 2, 2)
    conv_stride: tuple[int, ...] = (5, 2, 2, 2, 2, 2, 2)
    feat_extract_norm: str = "group"
    feat_extract_activation: str = "gelu"
    num_conv_pos_embedding_groups: int = 16
    num_buckets: int = 320
    max_bucket_distance: int = 800
    add_adapter: bool = False
    pad_token_id: int | None = 0
    # From the preprocessor's file.
    sampling_rate: int = 16000
    do_normalize: bool = False

    @property
    def hop(self) -> int:
        return math.prod(self.conv_stride)

    @property
    def receptive_field(self) -> int:
        samples = 1
        for kernel, stride in zip(self.conv_kernel[::-1], self.conv_stride[::-1], strict=True):
            samples = (samples - 1) * stride + kernel
        return samples

    @property
    def has_ctc_head(self) -> bool:
        # An adapter between the encoder and the head is used by translation models only.
        return not self.add_adapter and any(name.endswith("ForCTC") for name in self.architectures or ())

    def num_frames(self, num_samples: int) -> int:
        return max(0, (num_samples - self.receptive_field) // self.hop + 1)


def read_wav2vec2_config(folder: Path, name: str) -> TeacherConfig:
    """Also HuBERT's and WavLM's."""
    fields = read_description(folder, "config.json")
    try:
        config = msgspec.convert(fields | _input_settings(folder, fields), TeacherConfig)
    except msgspec.ValidationError as error:
        raise UserError(f"{name} has a faulty config.json: {error}") from error
    for activation in (config.hidden_act, config.feat_extract_activation):
        if activation not in ACTIVATIONS:
            raise UserError(f"{name} uses the activation {activation!r}, which khumbu does not have.")
    return config


def read_mert_config(folder: Path, name: str) -> TeacherConfig:
    """Without its two optional parts, MERT is a HuBERT."""
    fields = read_description(folder, "config.json")
    for part in filter(fields.get, ("feature_extractor_cqt", "deepnorm")):
        raise UserError(f"{name} is a MERT with {part}, which khumbu does not have.")
    return msgspec.structs.replace(read_wav2vec2_config(folder, name), model_type="hubert")


def _input_settings(folder: Path, config: dict[str, Any]) -> dict[str, Any]:
    stated = read_description(folder, "preprocessor_config.json") or read_description(
        folder, "processor_config.json"
    ).get("feature_extractor", {})
    # With no word from the folder, follow fairseq: only the layer-norm models take normalised audio.
    default = True if stated else config.get("feat_extract_norm") == "layer"
    return {
        "sampling_rate": stated.get("sampling_rate", config.get("sample_rate", 16000)),
        "do_normalize": stated.get("do_normalize", default),
    }


class _WhisperConfig(msgspec.Struct):
    d_model: int
    encoder_layers: int
    encoder_attention_heads: int
    activation_function: Literal["gelu"] = "gelu"
    max_source_positions: Literal[1500] = 1500


def read_whisper_config(folder: Path, name: str) -> TeacherConfig:
    """Of its encoder, with a frame for each 20 ms that are begun."""
    try:
        own = msgspec.convert(read_description(folder, "config.json"), _WhisperConfig)
    except msgspec.ValidationError as error:
        raise UserError(f"{name} has a faulty config.json: {error}") from error
    sizes = own.d_model, own.encoder_layers, own.encoder_attention_heads
    return TeacherConfig("whisper", None, *sizes, conv_kernel=(1,), conv_stride=(320,))


MORE_FILES = ("generation_config.json", "tokenizer.json")
FILES_TO_TRANSCRIBE = (*MORE_FILES, "preprocessor_config.json")
IN_WHISPER = {"nb": "no", "jv": "jw", "fil": "tl"}  # where its codes of languages are not the standard's
