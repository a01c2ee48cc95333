"""The two models that find speakers, and getting them. Light enough for planning."""

import os
from pathlib import Path

from khumbu.engine.work_dir import WorkDir
from khumbu.errors import Unavailable, UserError
from khumbu.models.hub import download_onnx
from khumbu.models.records import Model, fetch_model

DEFAULT_TURNS_MODEL = "onnx-community/pyannote-segmentation-3.0"
DEFAULT_SPEAKER_MODEL = "Wespeaker/wespeaker-voxceleb-resnet34-LM"
TURNS_MODEL, SPEAKER_MODEL = "--turns-model", "--speaker-model"
_FILES = {
    TURNS_MODEL: "FILE",
    SPEAKER_MODEL: "FILE, which is an ONNX model with WeSpeaker's interface or Resemblyzer's pretrained.pt",
}
_WITHOUT = {TURNS_MODEL: "give --speakers given", SPEAKER_MODEL: "give --speakers turns, which names no voices"}


def fetch(work: WorkDir, source: str, flag: str, score: str = "") -> Model:
    """For stage 1, or for that score."""

    def check(path: Path) -> None:
        endings = (".onnx", ".pt") if flag == SPEAKER_MODEL else (".onnx",)
        if not (path.is_file() and path.suffix in endings):
            raise UserError(f"{flag} {source} must be a hub name, or a file that ends in {' or '.join(endings)}.")

    if os.path.isabs(source):
        check(Path(source))
    try:
        return fetch_model(work, source, flag, check, is_onnx=True)
    except Unavailable as error:
        without = f"take {score} out of --scores and --keep" if score else _WITHOUT[flag]
        raise Unavailable(error.why, f"Give {flag} {_FILES[flag]}. To do without, {without}.") from None


def file_of(source: str, flag: str) -> Path:
    """For use without a work directory."""
    return Path(source) if os.path.isabs(source) else download_onnx(source, None, flag)[0]


def packages_for(speaker_model: str | None) -> tuple[str, ...]:
    return ("onnxruntime", "scipy", *(("torch", "transformers") if str(speaker_model).endswith(".pt") else ()))
