"""HuBERT's labels: the nearest of k centres to each frame of MFCCs, or of a teacher's layer."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.sparse

from khumbu.arrays import Array, Floats
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.features.extraction import Converted, Extractor, extract_to_archive
from khumbu.features.fbank import Fbank
from khumbu.quantizer.frames import sampled_frames
from khumbu.storage.archives import Hdf5Archive
from khumbu.storage.fitted import read_centres, write_centres

_MEL_BINS, _CEPSTRA, _LIFTER = 23, 13, 22  # Kaldi's
_SLOPE = np.arange(-2, 3) / 10
_TRAINING_FRAMES, _ROUNDS, _SEEDING_FRAMES_A_CENTRE, _FRAMES_A_BLOCK = 200_000, 20, 20, 2048


class Mfcc(Extractor):
    """13 cepstra with their first and second differences, at 100 Hz."""

    def __init__(self) -> None:
        self._fbank = Fbank(_MEL_BINS)
        self.sampling_rate, self.min_samples = self._fbank.sampling_rate, self._fbank.min_samples

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        cepstra = [scipy.fft.dct(piece, norm="ortho")[:, :_CEPSTRA].copy() for piece in self._fbank.stream(blocks)]
        parts = [np.concatenate(cepstra) * (1 + _LIFTER / 2 * np.sin(np.pi * np.arange(_CEPSTRA, dtype="f") / _LIFTER))]
        for _ in range(2):
            parts.append(scipy.ndimage.correlate1d(parts[-1], _SLOPE, axis=0, mode="nearest"))
        yield np.hstack(parts)


def nearest(frames: Array, centres: Array) -> Array:
    halves = np.square(centres).sum(1) / 2
    blocks = (frames[first : first + _FRAMES_A_BLOCK] for first in range(0, len(frames), _FRAMES_A_BLOCK))
    return np.concatenate([(halves - block @ centres.T).argmin(1) for block in blocks])


def k_means(frames: Array, count: int, seed: int) -> Array:
    """Lloyd's rounds from a k-means++ start. The frames are in random order."""
    chance, few = np.random.default_rng(seed), frames[: _SEEDING_FRAMES_A_CENTRE * count]
    centres, distances, lengths = few[:count].copy(), np.full(len(few), np.inf), np.square(few).sum(1)
    for number in range(1, count):
        last = centres[number - 1]
        distances = np.minimum(distances, np.maximum(lengths - 2 * few @ last + last @ last, 1e-9))
        centres[number] = few[chance.choice(len(few), p=distances / distances.sum())]
    for _ in range(_ROUNDS):
        chosen = nearest(frames, centres)
        members = scipy.sparse.csr_array(
            (np.ones(len(frames), "f"), (chosen, np.arange(len(frames)))), (count, len(frames))
        )
        used = (sizes := np.bincount(chosen, minlength=count)) > 0
        centres[used] = (members @ frames)[used] / sizes[used, None]
    return centres


def _features(job: Job) -> Extractor:
    if "embedding_layer" not in job.settings:
        return Mfcc()
    from khumbu.distill.teacher import teacher_for

    return teacher_for(job)


def fit(job: Job) -> None:
    frames, count = sampled_frames(job, _features(job), _TRAINING_FRAMES), job.settings["num_clusters"]
    if len(frames) < count:
        raise UserError(f"--num-clusters {count}: the training audio has only {len(frames)} frames.")
    write_centres(job.output(job.path("model")), k_means(frames, count, job.settings["seed"]))


def label_shard(job: Job) -> None:
    centres = read_centres(job.path("model")).astype(np.float64)  # so that rounding in a batch decides no label
    labeller = Converted(_features(job), lambda frames: nearest(frames, centres)[:, None].astype(np.int16))
    extract_to_archive(job, labeller, Hdf5Archive)
