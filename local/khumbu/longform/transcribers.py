"""The Whisper models that transcribe. Light enough for planning."""

import ctypes
import importlib.metadata
from contextlib import suppress
from pathlib import Path

from khumbu.errors import UserError
from khumbu.models.folder import read_description
from khumbu.teachers.config import FILES_TO_TRANSCRIBE

DEFAULT_TRANSCRIBER = "openai/whisper-large-v3-turbo"
CUBLAS = "nvidia-cublas-cu12"


def is_whisper(folder: Path) -> bool:
    return read_description(folder, "config.json").get("model_type") == "whisper"


def require_whisper(folder: Path, name: str) -> None:
    for file in (file for file in FILES_TO_TRANSCRIBE if not (folder / file).is_file()):
        raise UserError(f"--transcriber {name} has no {file}. Save its processor beside it.")


def load_cublas() -> None:
    """CTranslate2 asks the system for cuBLAS 12 by name, and so does not find pip's. torch brings another version."""
    with suppress(importlib.metadata.PackageNotFoundError):
        files = {file.name: file for file in importlib.metadata.files(CUBLAS) or ()}
        for name in ("libcublasLt.so.12", "libcublas.so.12"):  # the second needs the first
            ctypes.CDLL(str(files[name].locate()))


def convert(folder: Path, target: Path) -> None:
    """For CTranslate2, with 8-bit weights."""
    import transformers
    from ctranslate2.converters import TransformersConverter

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    converter = TransformersConverter(str(folder), copy_files=["tokenizer.json", "preprocessor_config.json"])
    converter.convert(str(target), quantization="int8")
