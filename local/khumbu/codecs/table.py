"""The codecs, by the name that --codec gives. Light enough for planning."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from khumbu.codecs.encodec_config import EncodecConfig, read_encodec_config
from khumbu.deferred import on_first_use
from khumbu.errors import UserError

with on_first_use():
    from khumbu.codecs.decoder import EncodecDecoder
    from khumbu.codecs.encodec import Encodec
    from khumbu.codecs.mel_vq import MelVq, fit, log_mel
    from khumbu.codecs.package import PackageEncodec
    from khumbu.codecs.weights import encodec_weights

if TYPE_CHECKING:
    from khumbu.features.extractor import Extractor

USUAL_MODEL, USUAL_BANDWIDTH = "facebook/encodec_24khz", 6.0


class Codes(NamedTuple):
    sampling_rate: int
    hop: int
    codebooks: int
    size: int


class Fitting(NamedTuple):
    frames: Callable[[], "Extractor"]  # what it is fitted to
    fit: Callable[..., None]


class Codec(NamedTuple):
    codes: Callable[[Path, float], Codes]  # of a model, at a bandwidth
    load: Callable[..., "Extractor"]  # takes the model, its options and a device
    options: tuple[str, ...]  # that its codes depend on
    packages: tuple[str, ...]
    check: Callable[..., None] | None = None  # of a model that is downloaded
    fitting: Fitting | None = None  # of one that is fitted to the corpus
    decoder: Callable[[Path], Any] | None = None
    caveat: str = ""


def _encodec_codes(model: Path, bandwidth: float) -> Codes:
    config = read_encodec_config(model)
    return Codes(config.sampling_rate, config.hop, config.num_codebooks(bandwidth), config.codebook_size)


def _check_encodec(model: Path, bandwidth: float, codec_engine: str) -> None:
    _encodec_codes(model, bandwidth)
    if model.is_file():
        encodec_weights(model)
    if codec_engine == "encodec" and not find_spec("encodec"):
        raise UserError("--codec-engine encodec needs that package: pip install --no-deps encodec einops")


def _load_encodec(model: Path, bandwidth: float, codec_engine: str, device: Any) -> "Extractor":
    return (Encodec if codec_engine == "khumbu" else PackageEncodec)(model, bandwidth, device)


def _mel_vq_codes(model: Path, bandwidth: float) -> Codes:
    """With EnCodec's frames and counts of codebooks, so that either can stand in for the other."""
    like = EncodecConfig()
    return Codes(like.sampling_rate, like.hop, like.num_codebooks(bandwidth), 256)


CODECS = {
    "encodec": Codec(
        _encodec_codes,
        _load_encodec,
        ("bandwidth", "codec_engine"),
        ("safetensors",),
        check=_check_encodec,
        decoder=EncodecDecoder,
    ),
    "mel_vq": Codec(
        _mel_vq_codes,
        MelVq,
        ("bandwidth",),
        ("scipy",),
        fitting=Fitting(log_mel, fit),
        caveat="labels for pre-training, not EnCodec's, and not for synthesis",
    ),
}
