"""The codecs, by the name that --codec gives. Light enough for planning."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from khumbu.code.reference import Function, Reference
from khumbu.codecs.configs import DacConfig, EncodecConfig, MimiConfig, read_config, read_encodec_config
from khumbu.errors import UserError
from khumbu.models.folder import read_description

if TYPE_CHECKING:
    from khumbu.table.extractor import Extractor

USUAL_MODEL, USUAL_BANDWIDTH = "facebook/encodec_24khz", 6.0


class Codes(NamedTuple):
    sampling_rate: int
    hop: int
    codebooks: int
    size: int


class Codec(NamedTuple):
    codes: Callable[..., Codes]  # of a model, with its options
    load: Function  # takes the model, its options and a device
    options: tuple[str, ...]  # that its codes depend on
    packages: tuple[str, ...]
    check: Callable[..., object] | None = None  # of a model that is downloaded
    fit: str = ""  # the task of one that is fitted to the corpus
    decoder: Callable[[Path], Any] | None = None
    caveat: str = ""
    usual_model: str = ""
    keeps_the_tail: bool = False  # a clip's last samples get a frame, however few they are


def _encodec_codes(model: Path, bandwidth: float, codec_engine: str = "") -> Codes:
    config = read_encodec_config(model)
    return Codes(config.sampling_rate, config.hop, config.num_codebooks(bandwidth), config.codebook_size)


def _check_encodec(model: Path, bandwidth: float, codec_engine: str) -> None:
    from khumbu.codecs.weights import encodec_weights

    _encodec_codes(model, bandwidth)
    if model.is_file():
        encodec_weights(model)
    if codec_engine == "encodec" and not find_spec("encodec"):
        raise UserError("--codec-engine encodec needs that package: pip install --no-deps encodec einops")


def _load_encodec(model: Path, bandwidth: float, codec_engine: str, device: Any) -> "Extractor":
    """Only the engine that is chosen is imported, since khumbu's own needs no torch."""
    name = "khumbu.codecs.encodec:Encodec" if codec_engine == "khumbu" else "khumbu.codecs.package:PackageEncodec"
    extractor: Extractor = Reference.to(name)(model, bandwidth, device)
    return extractor


def _mel_vq_codes(model: Path, bandwidth: float) -> Codes:
    """With EnCodec's frames and counts of codebooks, so that either can stand in for the other."""
    like = EncodecConfig()
    return Codes(like.sampling_rate, like.hop, like.num_codebooks(bandwidth), 256)


def _decoder(name: str, model: Path, **more: str) -> Any:
    return Reference.to(name)(model, **more)


def _of_transformers(name: str, kind: Any, load: str, usual_model: str) -> Codec:
    def codes(model: Path, codec_codebooks: int) -> Codes:
        if codec_codebooks > (config := read_config(model, kind)).num_quantizers:
            raise UserError(f"--codec-codebooks {codec_codebooks}: this model has {config.num_quantizers}.")
        return Codes(config.sampling_rate, config.hop, codec_codebooks, config.codebook_size)

    packages, decoder = (
        ("safetensors", "torch", "transformers"),
        partial(_decoder, "khumbu.codecs.by_transformers:Decoder", kind=name),
    )
    return Codec(codes, load, ("codec_codebooks",), packages, codes, "", decoder, "", usual_model, True)


def codec_of_model(source: str) -> str | None:
    """As far as that shows without the hub."""
    stated = read_description(Path(source), "config.json").get("model_type") if source.startswith("/") else None
    stated = "encodec" if source.endswith(".th") else stated
    return next((name for name, each in CODECS.items() if source == each.usual_model or stated == name), None)


CODECS = {
    "encodec": Codec(
        _encodec_codes,
        _load_encodec,
        ("bandwidth", "codec_engine"),
        ("safetensors",),
        check=_check_encodec,
        decoder=partial(_decoder, "khumbu.codecs.decoder:EncodecDecoder"),
        usual_model=USUAL_MODEL,
    ),
    "mimi": _of_transformers("mimi", MimiConfig, "khumbu.codecs.mimi:Mimi", "kyutai/mimi"),
    "dac": _of_transformers("dac", DacConfig, "khumbu.codecs.by_transformers:Dac", "descript/dac_24khz"),
    "mel_vq": Codec(
        _mel_vq_codes,
        "khumbu.codecs.mel_vq:MelVq",
        ("bandwidth",),
        ("scipy",),
        fit="khumbu.codecs.mel_vq:fit",
        caveat="labels for pre-training, not EnCodec's, and not for synthesis",
    ),
}
