"""Stage 8's task: sample frames, train, measure on frames that were held out, and save."""

from pathlib import Path

import h5py
import numpy as np

from khumbu.arrays import Array
from khumbu.counts import Amount, Counts
from khumbu.digests import rank
from khumbu.engine.job import Job
from khumbu.hardware import worker_threads
from khumbu.models.placement import device_for
from khumbu.quantizer.checkpoint import encode_with_reference, save_checkpoint, train_with_reference
from khumbu.quantizer.classifier import fit_classifier
from khumbu.quantizer.frames import FrameReservoir, without_outliers
from khumbu.quantizer.model import Quantizer
from khumbu.quantizer.training import require_frames, train_centres

MAX_TRAINING_FRAMES = 300_000
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 10_000
_COMPARED_FRAMES = 250  # multi_quantization takes seconds even for these
_FRAMES_A_READ = 10_000


def train_quantizer(job: Job) -> None:
    books, steps, seed = (job.settings[name] for name in ("num_codebooks", "quantizer_steps", "seed"))
    frames, held_out = split_frames(job.path("embeddings"), seed)
    device = device_for(job)
    if job.settings["quantizer_trainer"] == "khumbu":
        with worker_threads() as threads:
            centres, codes = train_centres(frames, books, steps, seed, device, threads)
            classifier = fit_classifier(frames, codes, centres, device, threads)
        quantizer = Quantizer(centres, None, device)
    else:
        centres, classifier = train_with_reference(frames, books, steps, seed, device.name)
        quantizer = Quantizer(centres, classifier, device)
    identity = save_checkpoint(checkpoint := job.output(job.path("quantizer")), centres, classifier)
    job.facts |= {"id": identity, "frames": len(frames), "error": quantizer.relative_error(held_out)}
    job.facts["search"] = "refinement" if quantizer.start else "beam"
    few = held_out[:: max(1, len(held_out) // _COMPARED_FRAMES)]
    theirs = quantizer.relative_error(few, encode_with_reference(checkpoint, few, device.name))
    job.facts["reference_gap"] = (theirs + 1e-9) / (quantizer.relative_error(few) + 1e-9) - 1
    taken = job.param("taken", Amount)
    job.counts = Counts(taken=taken, kept=taken)
    job.advance(taken.seconds)


def split_frames(path: Path, seed: int) -> tuple[Array, Array]:
    """Whole utterances are held out, as near as may be: neighbouring frames are too alike to test on."""
    reservoir, held_out = FrameReservoir(MAX_TRAINING_FRAMES, seed), []
    with h5py.File(path, locking=False) as file:
        total = sum(len(dataset) for dataset in file.values())
        require_frames(total)
        wanted = min(_MOST_HELD_OUT, round(_HELD_OUT_SHARE * total))
        for name in sorted(file, key=lambda name: rank(name, seed + 1)):
            dataset = file[name]
            held_out.append(dataset[:wanted])
            for first in range(wanted, len(dataset), _FRAMES_A_READ):
                reservoir.add(dataset[first : first + _FRAMES_A_READ])
            wanted -= len(held_out[-1])
    return without_outliers(reservoir.frames(), np.concatenate(held_out))
