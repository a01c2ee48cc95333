"""What the task that writes data/hubert/ is told of its labels."""

import msgspec

from khumbu.table.columns import Column, ShardFiles
from khumbu.table.layout import CutSource

TEXT_LABELS = ("ltr", "wrd")


class Family(msgspec.Struct):
    """Frame labels that are the columns of one stored array."""

    prefix: str
    columns: int | None  # None for a single one without a number
    size: int
    rate: float
    origin: str

    @property
    def names(self) -> list[str]:
        return [f"{self.prefix}_{number}" for number in range(self.columns)] if self.columns else [self.prefix]


class Shard(msgspec.Struct):
    cuts: CutSource
    audio: ShardFiles
    labels: list[ShardFiles]  # of each family
    fields: list[Column]
    weight: float  # its part's
