"""A shard's scores, from one decoding of each cut."""

from functools import cache

import msgspec
import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.files import at_rate
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.models.device import Device
from khumbu.scores.names import SCORES
from khumbu.table.calls import Call
from khumbu.table.columns import Row
from khumbu.table.extractor import CutFunction
from khumbu.table.layout import CutSource, among
from khumbu.table.runner import write_rows
from khumbu.table.shards import SUBSET


def score_shard(job: Job) -> None:
    functions, subset = job.param("steps", dict[str, Call]), int(job.task.inputs[SUBSET], 16)
    originals, asked = job.param("cuts", CutSource).all_originals(job.work.root), dict[str, dict[str, CutFunction]]()
    for layer, name in enumerate(SCORES):
        for cut in among(originals, subset >> layer * len(originals)):
            asked.setdefault(cut.id, {})[name] = _made(msgspec.json.encode(functions[name]))

    def row_of(cut: Cut, *samples: Floats) -> Row:
        @cache
        def at(rate: int) -> list[Floats]:
            return [np.concatenate(list(at_rate(iter(samples), cut.sampling_rate, rate)))] if samples else []

        steps = asked[cut.id].items()
        return Row(
            cut.id, value={name: step.call(cut, *at(step.sampling_rate or cut.sampling_rate)) for name, step in steps}
        )

    write_rows(job, CutFunction(row_of, "samples" if job.param("takes_samples", bool) else "nothing"))


@cache
def _made(call: bytes) -> CutFunction:
    step: CutFunction = msgspec.json.decode(call, type=Call).make(Device.cpu())
    return step
