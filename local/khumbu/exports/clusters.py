"""HuBERT's labels: the nearest of k centres to each frame of MFCCs, or of a teacher's layer."""

from pathlib import Path

import numpy as np

from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.quantizer.codebooks import k_means, nearest
from khumbu.quantizer.frames import sampled_frames
from khumbu.storage.fitted import read_centres, write_centres
from khumbu.table.calls import made_for
from khumbu.table.extractor import Converted, Extractor

_TRAINING_FRAMES = 200_000


def cluster_labels(source: Extractor, centres: Path) -> Extractor:
    exact = read_centres(centres).astype(np.float64)  # so that rounding in a batch decides no label
    return Converted(source, lambda frames: nearest(frames, exact)[:, None].astype(np.int16))


def fit_centres(job: Job) -> None:
    frames, count = sampled_frames(job, made_for(job), _TRAINING_FRAMES), job.settings["num_clusters"]
    if len(frames) < count:
        raise UserError(f"--num-clusters {count}: the training audio has only {len(frames)} frames. Ask for fewer.")
    write_centres(job.output(job.path("model")), k_means(frames, count, job.settings["seed"]))
