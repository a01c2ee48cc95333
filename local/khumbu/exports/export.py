"""What stage 10 asks of an export, and the one sampling rate of its audio."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from khumbu.engine.stage import Stage
from khumbu.engine.task import Step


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


if TYPE_CHECKING:
    from export_data import ExportData


class Export(ABC):
    may_be_left_out = False  # while its inputs are missing, unless --exports names it
    takes: tuple[str, ...] = ()  # the options of stage 10 that bear on it

    def __init__(self, stage: "ExportData") -> None:
        self.stage, self.settings, self.stamps = stage, stage.settings, stage.stamps

    @property
    def is_made_unasked(self) -> bool:
        return True

    @abstractmethod
    def needs(self) -> list[Stage]: ...

    def may_use(self) -> list[Stage]:
        return self.needs()

    @abstractmethod
    def packages(self) -> tuple[str, ...]: ...

    def prepare(self) -> None:
        return

    @abstractmethod
    def steps(self) -> Iterator[Step]:
        """One of them keeps the accounts."""
