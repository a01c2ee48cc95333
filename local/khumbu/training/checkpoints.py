"""A run's checkpoints. Each is replaced whole, and holds tensors and plain values only."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from khumbu.errors import UserError
from khumbu.storage.archives import DeferringFile
from khumbu.storage.atomic import replacing, sync

FORMAT_VERSION = 1
Weights = dict[str, torch.Tensor]


def write(path: Path, **contents: Any) -> None:
    with DeferringFile(path, "w") as file:  # torch would hide that the disk is full
        torch.save({"format": FORMAT_VERSION} | contents, file)
    file.check()


def save(path: Path, **contents: Any) -> None:
    with replacing(path) as temporary:
        write(temporary, **contents)
        sync(temporary)


def load(path: Path) -> dict[str, Any]:
    try:
        contents: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        version = contents["format"]
    except (FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # torch raises many kinds for a damaged file
        raise UserError(f"{path} is damaged, or is not a checkpoint of khumbu's.") from error
    if version > FORMAT_VERSION:
        raise UserError(f"{path} was written by a newer khumbu. Update this one.")
    return contents


def averaged(paths: Iterable[Path]) -> Weights:
    """Whatever is not a float is taken from the last."""
    sums: Weights = {}
    count = 0
    for count, path in enumerate(paths, 1):  # noqa: B007
        for name, tensor in load(path)["model"].items():
            sums[name] = tensor.double() + sums.get(name, 0) if tensor.is_floating_point() else tensor
    return {name: (total / count).float() if total.is_floating_point() else total for name, total in sums.items()}
