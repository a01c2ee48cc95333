"""A model's transcripts of a shard, each with a confidence, and the labels that are made of them."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from khumbu.adapt.language_model import Decoder, Weighting, best_weighting
from khumbu.arrays import Array
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.table.calls import made_for
from khumbu.table.columns import Row
from khumbu.table.runner import write_rows
from khumbu.teachers.ctc import CtcVocabulary
from khumbu.teachers.scoring import whispers_code
from khumbu.teachers.teacher import Teacher
from khumbu.training.ctc import ctc_loss

_LONGEST_ALIGNED = 6000  # frames; aligning takes memory in proportion to their square
_decoder = lru_cache(1)(Decoder)


def transcribe_shard(job: Job) -> None:
    model = made_for(job)

    def by_whisper(cut: Cut, samples: Iterable[Array]) -> tuple[list[str], float]:
        return model.transcript(samples, whispers_code(cut, job.settings["spoken_language"]))  # type: ignore[no-any-return]

    transcribe = _by_ctc(job, model) if isinstance(model, Teacher) else by_whisper

    def row(cut: Cut, frames: Iterable[Array]) -> Row:
        words, confidence = transcribe(cut, frames)
        return Row(cut.id, tokens=words, value=round(confidence, 4))

    write_rows(job, model, row)


def _by_ctc(job: Job, model: Teacher) -> Callable[[Cut, Iterable[Array]], tuple[list[str], float]]:
    """The confidence is the probability of the text, for each of its letters."""
    blank = model.config.pad_token_id or 0
    ids, weighting = CtcVocabulary(model.folder, blank).ids, job.settings.get("weighting")
    decoder = _decoder(model.folder, blank, job.path("lm")) if weighting else None

    def transcribe(cut: Cut, frames: Iterable[Array]) -> tuple[list[str], float]:
        logits = torch.from_numpy(np.concatenate(list(frames))).float()
        words, best = model.words([logits.numpy()]), logits.argmax(1).unique_consecutive()
        labels = best[best != blank]
        if decoder and (found := decoder(logits.numpy(), Weighting(*weighting))) != words:  # type: ignore[misc]
            words, labels = (
                found,
                torch.tensor([ids[each] for each in " ".join([*found, ""]) if each in ids], dtype=torch.long),
            )
        if len(logits) > _LONGEST_ALIGNED:
            return words, math.exp(float(logits.log_softmax(1).amax(1).sum()) / max(1, len(labels)))
        lengths = torch.tensor([len(logits)]), torch.tensor([len(labels)])
        loss = ctc_loss(logits[None], lengths[0], labels[None], lengths[1], blank)
        return words, math.exp(-float(loss.sum) / loss.size) if loss.size else float(bool(words))

    return transcribe


def tune_lm(job: Job) -> None:
    """Finds the LM's weights that give the fewest errors on the sample of dev, if any beat doing without it."""
    model = made_for(job)
    decoder = Decoder(Path(model.folder), model.config.pad_token_id or 0, job.path("lm"))
    job.facts |= best_weighting(job, model, decoder)
