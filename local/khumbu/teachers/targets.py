"""What a student can learn from a teacher: its embeddings, and their codebook indexes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from khumbu.arrays import Array
from khumbu.models.device import Device
from khumbu.quantizer.batched import TorchSearch
from khumbu.quantizer.checkpoint import load_checkpoint
from khumbu.quantizer.model import Quantizer
from khumbu.table.extractor import Converted, Extractor
from khumbu.teachers.teacher import Teacher

_LARGEST_HALF = np.finfo(np.float16).max


def embeddings(teacher: Extractor) -> Extractor:
    """In half precision, as icefall stores them."""
    return Converted(teacher, lambda frames: frames.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16))


def indexes(teacher: Extractor, quantizer: Path, search: str, device: Device) -> Extractor:
    if device.tuned or search == "both" or not isinstance(teacher, Teacher):
        return Converted(teacher, search_with(quantizer, search, device))
    # Taking the embeddings off a GPU and back would take longer than the search.
    return teacher.followed_by(TorchSearch(_quantizers(quantizer, device)[search]).of_tensor)


def _quantizers(path: Path, device: Device) -> dict[str, Quantizer]:
    centres, classifier = load_checkpoint(path)
    return {"beam": Quantizer(centres, None, device), "refinement": Quantizer(centres, classifier, device)}


def search_with(path: Path, kind: str, device: Device) -> Callable[[Array], Array]:
    """A checkpoint does not tell which search its centres were trained with, so for one from elsewhere both run."""
    quantizers = _quantizers(path, device)

    def better(frames: Array) -> Array:
        codes = [each.encode(frames) for each in quantizers.values()]
        first, second = (np.square(frames - quantizers["beam"].decode(each)).sum(1, keepdims=True) for each in codes)
        return np.where(first <= second, *codes)

    return better if kind == "both" else quantizers[kind].encode
