"""The codec that needs no download: a quantizer fitted to log-mel frames at 75 Hz.

Its codes are good labels for pre-training. They cannot be turned back into audio.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.codec.stage import MEL_VQ_HOP, MEL_VQ_RATE
from khumbu.engine.job import Job
from khumbu.features.extraction import Extractor, extract_to_archive
from khumbu.features.fbank import Fbank
from khumbu.hardware import worker_threads
from khumbu.models.device import Device
from khumbu.quantizer.frames import sampled_frames
from khumbu.quantizer.model import Quantizer
from khumbu.quantizer.training import require_frames, train_centres
from khumbu.storage.archives import Hdf5Archive
from khumbu.storage.fitted import read_centres, write_centres

_MEL_BINS = 80
_TRAINING_FRAMES = 60_000
_ALTERNATIONS = 3


def _log_mel() -> Fbank:
    return Fbank(_MEL_BINS, MEL_VQ_RATE, MEL_VQ_HOP)


class MelVq(Extractor):
    """int64 [frames, codebooks], each from 0 to 255."""

    def __init__(self, model: Path) -> None:
        self.quantizer = Quantizer(read_centres(model))
        self.log_mel = _log_mel()
        self.sampling_rate, self.min_samples = self.log_mel.sampling_rate, self.log_mel.min_samples

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        for frames in in_pieces(self.log_mel.stream(blocks), 1024):
            yield self.quantizer.encode(frames).astype(np.int64)


def fit(job: Job) -> None:
    frames = sampled_frames(job, _log_mel(), _TRAINING_FRAMES)
    require_frames(len(frames))
    with worker_threads() as threads:
        books, seed = job.settings["num_codebooks"], job.settings["seed"]
        centres, _ = train_centres(frames, books, _ALTERNATIONS, seed, Device.cpu(), threads)
    write_centres(job.output(job.path("model")), centres)
    job.facts["frames"] = len(frames)


_loaded = lru_cache(maxsize=1)(MelVq)


def encode_shard(job: Job) -> None:
    extract_to_archive(job, _loaded(job.path("model")), Hdf5Archive)
