"""A shard's scores, from one decoding of each cut."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.files import BadAudio, at_rate
from khumbu.code.reference import DECLARED, Reference
from khumbu.cuts.shards import CutSource, among
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.scores.names import SCORES
from khumbu.steps.index import Row, index_output
from khumbu.steps.own.calling import with_audio
from khumbu.steps.shards import cuts_of
from khumbu.steps.subsets import SUBSET
from khumbu.storage import jsonl


def score_shard(job: Job) -> None:
    functions, subset = job.param("functions", dict[str, Reference]), int(job.task.inputs[SUBSET], 16)
    originals, asked = job.param("cuts", CutSource).all_originals(job.work.root), dict[str, dict[str, Reference]]()
    for layer, name in enumerate(SCORES):
        for cut in among(originals, subset >> layer * len(originals)):
            asked.setdefault(cut.id, {})[name] = functions[name]
    cuts = with_audio(cuts_of(job), None) if job.param("listens", bool) else ((cut, None) for cut in cuts_of(job))
    with jsonl.Writer(index_output(job)) as rows:
        for cut, audio in cuts:
            try:
                rows.write(Row(cut.id, value=_scores(cut, audio, asked[cut.id])))
            except BadAudio as fault:
                rows.write(Row(cut.id, fault=f"{cut.recording.sources[0].source.rpartition('/')[2]}: {fault}"))
            job.advance(cut.duration)


def _scores(cut: Cut, audio: Iterator[Floats] | None, functions: dict[str, Reference]) -> dict[str, Any]:
    samples = np.concatenate(list(audio)) if audio else None

    @cache
    def heard_at(rate: int) -> list[Floats]:
        return [] if samples is None else [np.concatenate(list(at_rate(iter([samples]), cut.sampling_rate, rate)))]

    loaded = ((name, *_loaded(reference)) for name, reference in functions.items())
    return {name: function(cut, *heard_at(rate or cut.sampling_rate)) for name, function, rate in loaded}


@cache
def _loaded(reference: Reference) -> tuple[Callable[..., Any], int | None]:
    target = reference.load()
    return target() if isinstance(target, type) else target, getattr(target, DECLARED).rate
