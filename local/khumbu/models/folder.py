"""What a transformers model folder holds."""

import json
import os
import re
from pathlib import Path
from typing import Any

from khumbu.errors import UserError

DESCRIPTION_FILES = (
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer_config.json",
    "vocab.json",
)
# In order of preference.
WEIGHT_PATTERNS = ("model.safetensors", "model-*-of-*.safetensors", "pytorch_model.bin", "pytorch_model-*-of-*.bin")


def weight_files(folder: Path) -> list[Path]:
    if folder.is_file():
        return [folder]
    for pattern in WEIGHT_PATTERNS:
        if files := sorted(folder.glob(pattern)):
            return files
    raise UserError(f"{folder} holds neither model.safetensors nor pytorch_model.bin.")


def model_files(folder: Path) -> list[Path]:
    """Every file that decides what the model computes. A checkpoint is its own only one."""
    if folder.is_file():
        return [folder]
    if not (folder / "config.json").is_file():
        raise UserError(f"{folder} has no config.json. Name a folder that transformers' save_pretrained wrote.")
    return [folder / name for name in DESCRIPTION_FILES if (folder / name).is_file()] + weight_files(folder)


def read_description(folder: Path, name: str) -> dict[str, Any]:
    """One of the folder's JSON files; empty if the folder lacks it."""
    path = folder / name
    if not path.is_file():
        return {}
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} should hold a JSON object.")
    return content


def short_name(model: str) -> str:
    """A hub name's or folder's last part, made safe for file names."""
    return re.sub(r"[^\w.+-]", "_", Path(model).name)


def model_source(text: str) -> str:
    """A folder, made absolute, or else a hub name."""
    if not text:
        raise UserError("expected a hub name or a folder.")
    is_path = text.startswith(("/", ".", "~")) or text.count("/") > 1 or os.path.exists(text)
    return os.path.abspath(os.path.expanduser(text)) if is_path else text
