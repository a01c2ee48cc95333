"""The one sampling rate of an export's audio."""

from collections import Counter
from typing import Any

import msgspec

from khumbu.engine.stage import Stage
from khumbu.steps.files import RECORDINGS
from khumbu.storage import jsonl


class _Audio(msgspec.Struct, gc=False):
    sampling_rate: int
    duration: float


def export_rate(stage: Stage) -> int:
    """--sample-rate, or else the rate that most of the corpus's audio has."""
    seconds = sum((_seconds_by_rate(stage, name) for name in stage.settings.all_sets), Counter[int]())
    return int(stage.settings.sample_rate or max(sorted(seconds), key=seconds.__getitem__))


def rate_setting(stage: Stage, set_name: str) -> dict[str, int]:
    """For a task on that set. It is empty where all the set's audio has the export's rate."""
    rate = export_rate(stage)
    return {"sample_rate": rate} if _seconds_by_rate(stage, set_name).keys() - {rate} else {}


def _seconds_by_rate(stage: Stage, set_name: str) -> Counter[int]:
    stamp, path = stage.stamps.find("manifests", f"{stage.key(set_name)}/manifests"), RECORDINGS(stage.work, set_name)
    if stamp and "rates" in stamp.facts:
        return Counter({int(rate): seconds for rate, seconds in stamp.facts["rates"].items()})
    if (key := ("rates", path)) not in stage.run.memory:  # earlier releases noted none
        stage.run.memory[key] = Counter()
        for each in jsonl.read(path, _Audio) if stamp and path.is_file() else ():
            stage.run.memory[key][each.sampling_rate] += each.duration
    seconds: Counter[Any] = stage.run.memory[key]
    return seconds
