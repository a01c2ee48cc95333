"""The start of a run: all that must stay fixed goes into its folder, which then needs nothing else to decode."""

import shutil
from pathlib import Path

import msgspec
import numpy as np

from khumbu.asr.architecture import Architecture
from khumbu.asr.distillation import target_centres
from khumbu.asr.examples import Examples
from khumbu.asr.experiment import features_of
from khumbu.asr.student import Student
from khumbu.asr.vocabulary import Vocabulary
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.manifests import Supervision
from khumbu.quantizer.checkpoint import load_checkpoint
from khumbu.storage import jsonl
from khumbu.table.columns import numbered
from khumbu.text.symbols import write_symbols
from khumbu.training.folder import RunFolder, runs_in
from khumbu.training.runs import differences, record_to_keep, write_record

_MEASURED_UTTERANCES = 300
_SPECTROGRAM_BINS, _LEAST_BINS = 161, 7


def start_run(job: Job) -> None:
    folder = RunFolder(job.path("folder"))
    record = record_to_keep(job, folder)
    if not record:
        _name_unfinished_runs(job, folder)
    own_file = "bpe.model" if job.settings["token_type"] == "bpe" else "tokens.txt"
    source = folder.root if record and (folder.root / own_file).is_file() else job.path("vocabulary")
    if own_file == "bpe.model":
        shutil.copyfile(source / own_file, job.output(folder.root / own_file))
    else:
        (folder.root / "bpe.model").unlink(missing_ok=True)
    tokens = Vocabulary(source).tokens
    tokens = tokens[: record.model["tokens"]] if record else tokens  # the characters' table only grows
    write_symbols(job.output(folder.root / "tokens.txt"), tokens)
    write_record(job, folder, record.model if record else msgspec.to_builtins(_student(job, len(tokens))))
    for place, quantizer in enumerate(job.param("quantizers", list[str])):
        _write_centres(
            job, job.work.root / quantizer, folder.centres.with_stem(numbered(folder.centres.stem, place)), bool(record)
        )
    with jsonl.Writer(job.output(folder.training_text)) as text:
        for path in job.param("texts", list[str]):
            for supervision in jsonl.read(job.work.root / path, Supervision):
                if supervision.text:
                    text.write_line(supervision.text.encode())


def _write_centres(job: Job, quantizer: Path, centres: Path, keep: bool) -> None:
    """A run keeps its own, as another machine may find the same directions with other signs."""
    if keep and centres.is_file():
        shutil.copyfile(centres, job.output(centres))
        return
    with job.output(centres).open("wb") as file:
        np.save(file, target_centres(load_checkpoint(quantizer)[0]))


def _name_unfinished_runs(job: Job, folder: RunFolder) -> None:
    """A new run is a surprise to whoever meant to resume, but gave another option or ran stage 9 meanwhile."""
    for other in runs_in(folder.root.parent):
        if not other.checkpoint("averaged").exists() and (changes := differences(other, job.settings)):
            print(f"train: {other.root.name} stays unfinished, as this run differs: {', '.join(changes)}", flush=True)


def _student(job: Job, tokens: int) -> Student:
    architecture, examples = msgspec.convert(job.settings, Architecture), Examples(job.path("examples"))
    kind, stored = job.settings["features"], examples[0].features
    bins = (
        _SPECTROGRAM_BINS if kind == "spectrogram" else stored.num_features if stored else job.settings["num_mel_bins"]
    )
    if bins < _LEAST_BINS:
        raise UserError(f"the student's convolutions need at least {_LEAST_BINS} mel bins; --num-mel-bins is {bins}.")
    # An utterance's own mean takes out much of its speaker and channel, but is known only at its end.
    by_own_mean = not architecture.is_online and architecture.front == "narrow"
    places = np.random.default_rng(job.settings["seed"]).permutation(len(examples))[:_MEASURED_UTTERANCES]
    count, sums, squares = 0, np.zeros(bins), np.zeros(bins)
    for place in places:
        frames = features_of(examples[place], kind, bins).astype(np.float64)
        frames -= frames.mean(0) * by_own_mean
        count, sums, squares = count + len(frames), sums + frames.sum(0), squares + np.square(frames).sum(0)
    deviation = np.sqrt(np.maximum(squares / count - np.square(sums / count), 1e-4))
    features = {"kind": kind, "bins": bins, "subtract_own_mean": by_own_mean}
    features |= {"mean": (sums / count).round(5).tolist(), "deviation": deviation.round(5).tolist()}
    return Student(architecture, features, tokens)
