"""The codec that needs no download: a quantizer fitted to log-mel frames at 75 Hz.

Its codes are good labels for pre-training. They cannot be turned back into audio.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.codecs.configs import EncodecConfig
from khumbu.engine.job import Job
from khumbu.features.fbank import Fbank
from khumbu.hardware import worker_threads
from khumbu.models.device import Device
from khumbu.quantizer.frames import sampled_frames
from khumbu.quantizer.model import Quantizer
from khumbu.quantizer.training import require_frames, train_centres
from khumbu.storage.fitted import read_centres, write_centres
from khumbu.table.extractor import Extractor

_MEL_BINS = 80
_ALTERNATIONS, _FITTED_FRAMES = 3, 60_000


def log_mel() -> Fbank:
    return Fbank(_MEL_BINS, EncodecConfig().sampling_rate, EncodecConfig().hop)


class MelVq(Extractor):
    """int64 [frames, codebooks], each from 0 to 255."""

    def __init__(self, model: Path, **_: object) -> None:
        self.quantizer = Quantizer(read_centres(model))
        self.log_mel = log_mel()
        self.sampling_rate, self.min_samples = self.log_mel.sampling_rate, self.log_mel.min_samples

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        for frames in in_pieces(self.log_mel.stream(blocks), 1024):
            yield self.quantizer.encode(frames).astype(np.int64)


def fit(job: Job) -> None:
    frames = sampled_frames(job, log_mel(), _FITTED_FRAMES)
    books, seed = job.settings["num_codebooks"], job.settings["seed"]
    require_frames(len(frames))
    with worker_threads() as threads:
        centres, _ = train_centres(frames, books, _ALTERNATIONS, seed, Device.cpu(), threads)
    write_centres(job.output(job.path("model")), centres)
    job.facts["frames"] = len(frames)
