"""A stage's name, and its place among the others."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

S = TypeVar("S")


class StageInfo(NamedTuple):
    name: str
    number: int | None = None  # 0 to 14 mean the same in every recipe; an added stage has none
    after: str = ""  # the stage that an added one follows
    summary: str = ""
    by_itself: bool = False  # only its script runs it, and run.sh never does

    @property
    def word(self) -> str:
        """For --stage."""
        return self.name if self.number is None else str(self.number)

    def __str__(self) -> str:
        if self.number is not None:
            return f"stage {self.number} ({self.name})"
        return f"the {self.name}" if self.by_itself else f"stage {self.name}"


@dataclass(frozen=True)
class StageName(Generic[S]):
    """A name that tells a type checker its stage's class."""

    name: str

    def __str__(self) -> str:
        return self.name
