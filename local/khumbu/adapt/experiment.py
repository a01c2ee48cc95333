"""A round of adapting: its start, its data as the training loop takes them, and its model's folder."""

import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from khumbu.adapt.ctc import CtcModel
from khumbu.adapt.examples import ACTIVATIONS
from khumbu.adapt.whisper import WhisperModel
from khumbu.arrays import Array
from khumbu.asr.examples import Examples
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.storage.archives import load_array
from khumbu.teachers.table import read_teacher_config
from khumbu.text.profile import language_in
from khumbu.training import checkpoints
from khumbu.training.batching import Batcher
from khumbu.training.folder import RunFolder, read_record
from khumbu.training.plan import Batch, Plan, Session
from khumbu.training.runs import record_to_keep, write_record

_BATCH_SECONDS, _MOST_CUTS = 16, 8
_EPOCHS_OF_AN_HOUR = {CtcModel: 3, WhisperModel: 4}
_LEAST_EPOCHS, _MOST_EPOCHS, _WARMUP = 3, 12, 0.1
# Adam's rate times the model's width. A new head needs a higher rate, and twice the epochs.
_RATES = {CtcModel: {"part": 0.115, "all": 0.038}, WhisperModel: {"part": 0.03, "all": 0.03}}
_FOR_A_NEW_HEAD = 2


def _model(folder: Path, settings: dict[str, Any], letters: list[str]) -> CtcModel | WhisperModel:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    is_whisper = read_teacher_config(folder, str(folder)).model_type == "whisper"
    return (WhisperModel if is_whisper else CtcModel)(folder, language_in(settings), letters)


def _batcher(examples: Examples) -> Batcher:
    return Batcher(examples.seconds, _MOST_CUTS, _BATCH_SECONDS)


def start_round(job: Job) -> None:
    """Settles the schedule. More hours get fewer epochs and more batches in an update, so memory does not grow."""
    folder, start, examples = RunFolder(job.path("folder")), job.path("start"), Examples(job.path("examples"))
    model, hours = _model(start, job.settings, []), float(examples.seconds.sum(dtype=np.float64)) / 3600
    boost, processes = 1 if model.has_head else _FOR_A_NEW_HEAD, job.settings["world_size"] * job.settings["num_nodes"]
    epochs = boost * min(_MOST_EPOCHS, max(_LEAST_EPOCHS, round(_EPOCHS_OF_AN_HOUR[type(model)] / math.sqrt(hours))))
    epochs, together = job.settings["adapt_epochs"] or epochs, max(1, round(math.sqrt(hours) / processes))
    updates = epochs * math.ceil(len(_batcher(examples).shortest_first()) / (together * processes))
    rate = boost * _RATES[type(model)][job.settings["adapt_layers"]] / read_teacher_config(start, "").hidden_size
    plan = Plan(
        num_epochs=epochs,
        lr=job.settings["adapt_lr"] or rate,
        max_updates=updates,
        warmup_steps=round(_WARMUP * updates),
        weight_decay=0.01,
        grad_clip=1.0,
        accum_grad=together,
        judged_by="errors",
        patience=max(2, epochs // 3),
        seed=job.settings["seed"],
        flags="--adapt-",
    )
    record = record_to_keep(job, folder)
    own = {"letters": model.lacking(jsonl.read(job.path("examples"), Cut)), "plan": msgspec.to_builtins(plan)}
    job.facts |= record.model if record else own
    write_record(job, folder, job.facts)


class AdaptingExperiment:
    def __init__(self, root: Path, session: Session) -> None:
        record = read_record(RunFolder(root / session.folder))
        assert record
        self._root, self._seed, self.identity = root, session.plan.seed, session.data["identity"]
        self._examples = {role: Examples(root / path) for role, path in session.data["examples"].items()}
        self._model = _model(root / session.data["start"], record.settings, record.model["letters"])
        self.objective: torch.nn.Module = self._model.build(record.settings["frozen"])
        # Attention alone learns as much from an hour, and a quarter of the arithmetic is saved.
        for name, weights in self.objective.named_parameters():
            if record.settings["adapt_layers"] == "part" and ".feed_forward." in name:
                weights.requires_grad_(False)

    def training_batches(self, epoch: int) -> list[tuple[str, Array]]:
        batches = _batcher(self._examples["train"]).shuffled(
            "batch_shuffle", np.random.default_rng([self._seed, epoch])
        )
        return [("train", places) for places in batches]

    def validation_batches(self) -> list[tuple[str, Array]]:
        return [("dev", places) for places in _batcher(self._examples["dev"]).shortest_first()]

    def load(self, batch: tuple[str, Array], seed: int | None) -> Batch:
        cuts = [self._examples[batch[0]][place] for place in batch[1]]
        places = ((cut.custom or {})[ACTIVATIONS] for cut in cuts)
        stored = [torch.from_numpy(load_array(str(self._root / archive), key)) for archive, key in places]
        labels = [torch.tensor(self._model.labels(cut), dtype=torch.long) for cut in cuts]
        return {
            "activations": pad_sequence(stored, batch_first=True),
            "frames": torch.tensor(list(map(len, stored))),
            "labels": pad_sequence(labels, batch_first=True),
            "counts": torch.tensor(list(map(len, labels))),
            "seconds": sum(cut.supervisions[0].duration for cut in cuts),
        }


def save_model(job: Job) -> None:
    """With the weights of the epoch that was best on dev."""
    record = read_record(folder := RunFolder(job.path("folder")))
    assert record
    torch.manual_seed(0)
    model = _model(job.path("start"), record.settings, record.model["letters"])
    best = checkpoints.load(folder.checkpoint("best"))
    model.build(record.settings["frozen"]).load_state_dict(best["model"])
    (target := job.output(job.path("model"))).mkdir()
    model.save(target)
    job.facts["epoch"] = best["epoch"]
