"""The one sampling rate of an export's audio."""

from collections import Counter

from khumbu.engine.stage import Stage


def export_rate(stage: Stage) -> int:
    """--sample-rate, or else the rate that most of the corpus's audio has."""
    seconds = sum((_seconds_by_rate(stage, name) for name in stage.settings.all_sets), Counter[int]())
    return int(stage.settings.sample_rate or max(sorted(seconds), key=seconds.__getitem__))


def rate_setting(stage: Stage, set_name: str) -> dict[str, int]:
    """For a task on that set. It is empty where all the set's audio has the export's rate."""
    rate = export_rate(stage)
    return {"sample_rate": rate} if _seconds_by_rate(stage, set_name).keys() - {rate} else {}


def _seconds_by_rate(stage: Stage, set_name: str) -> Counter[int]:
    writer, name = [("manifests", "manifests"), *((each.info.name, "manifest") for each in stage.changers("audio"))][-1]
    stamp = stage.stamps.find(writer, f"{stage.key(set_name)}/{name}")
    return Counter({int(rate): seconds for rate, seconds in (stamp.facts.get("rates", {}) if stamp else {}).items()})
