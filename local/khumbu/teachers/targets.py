"""What a student can learn from a teacher: its embeddings, and their codebook indexes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from khumbu.arrays import Array
from khumbu.models.device import Device
from khumbu.quantizer.checkpoint import load_checkpoint
from khumbu.quantizer.model import Quantizer
from khumbu.table.extractor import Converted, Extractor

_LARGEST_HALF = np.finfo(np.float16).max


def embeddings(teacher: Extractor) -> Extractor:
    """In half precision, as icefall stores them."""
    return Converted(teacher, lambda frames: frames.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16))


def indexes(teacher: Extractor, quantizer: Path, search: str, device: Device) -> Extractor:
    return Converted(teacher, search_with(quantizer, search, device))


def search_with(path: Path, kind: str, device: Device) -> Callable[[Array], Array]:
    """A checkpoint does not tell which search its centres were trained with, so for one from elsewhere both run."""
    centres, classifier = load_checkpoint(path)
    by_beam, by_refinement = Quantizer(centres, None, device), Quantizer(centres, classifier, device)

    def better(frames: Array) -> Array:
        codes = by_beam.encode(frames), by_refinement.encode(frames)
        first, second = (np.square(frames - by_beam.decode(each)).sum(1, keepdims=True) for each in codes)
        return np.where(first <= second, *codes)

    return {"beam": by_beam.encode, "refinement": by_refinement.encode, "both": better}[kind]
