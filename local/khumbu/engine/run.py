"""One invocation: its settings, its work directory, and what it has learnt of the stages."""

from typing import TYPE_CHECKING, Any, TypeVar, overload

from khumbu.engine.info import StageInfo, StageName
from khumbu.engine.stamps import Stamps
from khumbu.engine.work_dir import WorkDir
from khumbu.settings.common import Settings
from khumbu.settings.configuration import Configuration

if TYPE_CHECKING:
    from khumbu.engine.stage import Stage

S = TypeVar("S")


class Run:
    def __init__(self, configuration: Configuration) -> None:
        self.configuration, self.recipe, self.options = configuration, configuration.recipe, configuration.options
        self.work = WorkDir(configuration.work_dir, configuration.settings.prefix or self.recipe.corpus.prefix)
        self.stamps = Stamps(self.work)
        self.memory: dict[object, Any] = {}  # what was found out about the disk, until it may have changed
        self.parts: dict[str, Run] = {}  # of a combined corpus: runs on their work directories, which only read

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @property
    def sets(self) -> tuple[str, ...]:
        only = self.options.only_sets
        return tuple(name for name in self.settings.all_sets if name in only or not only)

    @overload
    def stage(self, name: StageName[S], sets: tuple[str, ...] | None = None) -> S: ...
    @overload
    def stage(self, name: str, sets: tuple[str, ...] | None = None) -> "Stage": ...
    def stage(self, name: Any, sets: tuple[str, ...] | None = None) -> Any:
        return self.recipe.stages[str(name)](self, self.sets if sets is None else sets)

    def all_stages(self) -> list[StageInfo]:
        """The recipe's, and then any others that have results here."""
        absent = (StageInfo(name) for name in self.stamps.stages() if name not in self.recipe.stages)
        return [*(stage.info for stage in self.recipe.stages.values()), *absent]

    def place(self, name: str) -> int:
        return list(self.recipe.stages).index(name)

    def beside(self, configuration: Configuration) -> "Run":
        """A run on a second corpus in the same work directory."""
        other = Run(configuration)
        other.stamps, other.memory = self.stamps, self.memory
        return other

    def forget(self) -> None:
        self.stamps.forget()
        self.memory.clear()
