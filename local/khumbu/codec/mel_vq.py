"""The codec that needs no download: a quantizer fitted to log-mel frames at 75 Hz.

Its codes are good labels for pre-training. They cannot be turned back into audio.
"""

import io
import zipfile
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.codec.stage import MEL_VQ_HOP, MEL_VQ_RATE
from khumbu.cuts.sample import Sample
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.features.extraction import Extractor, extract, extract_to_archive
from khumbu.features.fbank import Fbank
from khumbu.features.index import Row
from khumbu.hardware import worker_threads
from khumbu.manifests import Cut
from khumbu.models.device import Device
from khumbu.quantizer.frames import FrameReservoir
from khumbu.quantizer.model import Quantizer
from khumbu.quantizer.training import require_frames, train_centres
from khumbu.storage.archives import Hdf5Archive

FORMAT_VERSION = 1
_MEL_BINS = 80
_TRAINING_FRAMES = 60_000
_ALTERNATIONS = 3


def _log_mel() -> Fbank:
    return Fbank(_MEL_BINS, MEL_VQ_RATE, MEL_VQ_HOP)


class MelVq(Extractor):
    """int64 [frames, codebooks], each from 0 to 255."""

    def __init__(self, model: Path) -> None:
        with np.load(model, allow_pickle=False) as stored:
            if stored["format"] > FORMAT_VERSION:
                raise UserError(f"{model} was written by a newer khumbu.")
            self.quantizer = Quantizer(stored["centres"])
        self.log_mel = _log_mel()
        self.sampling_rate, self.min_samples = self.log_mel.sampling_rate, self.log_mel.min_samples

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        for frames in in_pieces(self.log_mel.stream(blocks), 1024):
            yield self.quantizer.encode(frames).astype(np.int64)


def fit(job: Job) -> None:
    reservoir = FrameReservoir(_TRAINING_FRAMES, job.settings["seed"])

    def collect(cut: Cut, pieces: Iterable[Array]) -> Row:
        for frames in pieces:
            reservoir.add(frames)
        return Row(cut.id)

    for _ in extract(job.param("sample", Sample).cuts(job.work.root), _log_mel(), collect, lambda seconds: None):
        pass  # a faulty cut is rejected by its own shard
    frames = reservoir.frames()
    require_frames(len(frames))
    with worker_threads() as threads:
        books, seed = job.settings["num_codebooks"], job.settings["seed"]
        centres, _ = train_centres(frames, books, _ALTERNATIONS, seed, Device.cpu(), threads)
    job.output(job.path("model")).write_bytes(_npz(format=np.array(FORMAT_VERSION), centres=centres))
    job.facts["frames"] = len(frames)


def _npz(**arrays: Array) -> bytes:
    """As numpy's savez, but without the time of day, so that the same model is the same file."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as file:
                np.save(file, array)
    return data.getvalue()


_loaded = lru_cache(maxsize=1)(MelVq)


def encode_shard(job: Job) -> None:
    extract_to_archive(job, _loaded(job.path("model")), Hdf5Archive)
