"""HuBERT's labels: the nearest of k centres to each frame of MFCCs, or of a teacher's layer."""

from pathlib import Path
from typing import Any

import numpy as np

from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.features.extractor import Converted, Extractor
from khumbu.features.mfcc import Mfcc
from khumbu.models.device import Device
from khumbu.quantizer.kmeans import k_means, nearest
from khumbu.steps.extraction import extractor_of
from khumbu.steps.fitting import sampled_frames
from khumbu.storage.fitted import read_centres, write_centres
from khumbu.teachers.table import load_teacher

_TRAINING_FRAMES = 200_000


def clustered_frames(device: Device, **teacher: Any) -> Extractor:
    return load_teacher(**teacher, device=device) if teacher else Mfcc()


def cluster_labels(centres: Path, device: Device, **teacher: Any) -> Extractor:
    exact = read_centres(centres).astype(np.float64)  # so that rounding in a batch decides no label
    source = clustered_frames(device, **teacher)
    return Converted(source, lambda frames: nearest(frames, exact)[:, None].astype(np.int16))


def fit_centres(job: Job) -> None:
    frames, count = sampled_frames(job, extractor_of(job), _TRAINING_FRAMES), job.settings["num_clusters"]
    if len(frames) < count:
        raise UserError(f"--num-clusters {count}: the training audio has only {len(frames)} frames.")
    write_centres(job.output(job.path("model")), k_means(frames, count, job.settings["seed"]))
