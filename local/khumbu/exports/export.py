"""What stage 10 asks of an export. A new one is a subclass, and a line in the table of local/export_data.py."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

from khumbu.engine.stage import Stage
from khumbu.engine.task import Step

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
