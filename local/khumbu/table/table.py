"""A set's table of cuts as one stage sees it: the last writer of each column, as far as the cuts are selected."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from khumbu.code.reference import Function
from khumbu.counts import Amount
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import Task
from khumbu.engine.work_dir import Output
from khumbu.errors import UserError
from khumbu.files import PACKED_CUTS, PACKED_IDENTITIES
from khumbu.table.columns import Column, fields_input
from khumbu.table.layout import CHOSEN, Chosen, CutShard, CutSource

SELECT, SELECTED = "select", "selected"  # a stage, and the group of its manifests
# What a step may change, each with the fields that --keep then sees changed.
CHANGEABLE = {
    "span": ("start", "duration"),
    "audio": ("start", "duration", "recording", "sampling_rate"),
    "text": ("text", "original_text", "normalized_text", "text_source", "confidence"),
    "speaker": ("speaker",),
}
OF_THE_SOUND = ("span", "audio")
AUDIO_FOLDERS = "audio_folders"  # a fact: those that hold the table's changed audio


class TableStage(Stage):
    """A stage that writes a manifest of the table's cuts for each set."""

    reads: ClassVar[tuple[str, ...]] = ("cuts",)
    manifest: ClassVar[Output]
    shown_as = ""  # what the report calls its arrays

    @property
    def variant(self) -> str:
        """Results of different variants are kept side by side."""
        return ""

    def columns(self, set_name: str) -> list[Column]:
        """Those that it adds, once it is done."""
        return []

    def features_from(self) -> str:
        """The stage whose features its manifests have, or else stage 3."""
        return "cuts"

    def result_settings(self) -> dict[str, object]:
        """What must agree for a part's results to be mixed with this work directory's."""
        return {}

    def join_name(self, set_name: str, variant: str | None = None) -> str:
        return f"{self.variant if variant is None else variant}/{self.key(set_name)}/manifest".lstrip("/")

    def join_stamp(self, set_name: str) -> Stamp:
        return self.stamps.get(self.info.name, self.join_name(set_name))

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp] | None:
        return self.manifest(set_name), self.join_stamp(set_name)

    def has_results(self, set_name: str, any_variant: bool = False) -> bool:
        """They may be out of date."""
        return bool(self.stamps.find(self.info.name, self.join_name(set_name)))

    def stands(self, set_name: str) -> bool:
        """Whether those results are up to date."""
        with suppress(UserError):
            return self.earlier(self.info.name, [set_name]).is_current()
        return False


def table_stages(found: Iterable[Stage]) -> list[TableStage]:
    return [each for each in found if isinstance(each, TableStage)]


class Table:
    """With or without the speed copies. `made_by` names another stage than 3 that has laid out cuts of its own."""

    def __init__(self, stage: Stage, name: str, copies: bool, made_by: str = "cuts") -> None:
        stamp, writer = stage.stamps.get(made_by, stage.key(name)), made_by
        self.name, self.copies = name, copies and stamp.settings["perturb_speed"]
        self._stage, self._steps = stage, table_stages(stage.extensions(made_by, (name,)))
        for step in [step for step in self._steps if step.changes][-1:]:
            stamp, writer = step.join_stamp(name), step.info.name
        self._pack = stage.work.relative(PACKED_CUTS(stage.work, name, stage=writer))
        self.identities = stage.work.relative(PACKED_IDENTITIES(stage.work, name, stage=made_by))
        self.shards = msgspec.convert(stamp.facts["shards"], list[CutShard])
        self.audio_folders: list[str] = stamp.facts.get(AUDIO_FOLDERS, [])
        self.digest_of_all = stamp.outputs[self._pack].checksum + " and copies" * self.copies
        stamp = next((step.join_stamp(name) for step in self._steps if step.info.name == SELECT), stamp)
        self.chosen = msgspec.convert(stamp.facts.get(CHOSEN, {}), dict[str, Chosen])
        self.selection = digest({name: each.bits for name, each in self.chosen.items()}) if self.chosen else ""
        self.digest = self.digest_of_all + self.selection

    def only(self, chosen: dict[str, Chosen]) -> "Table":
        """The same table with a selection of the stage's own, which names every shard."""
        table = copy.copy(self)
        table.chosen, table.selection = chosen, digest({name: each.bits for name, each in chosen.items()})
        table.digest = self.digest_of_all + table.selection
        return table

    @property
    def amount(self) -> Amount:
        return sum(map(self.amount_of, self.shards), Amount())

    def amount_of(self, shard: CutShard) -> Amount:
        if chosen := self.chosen.get(shard.name):
            return chosen.everything if self.copies else chosen.originals
        return shard.selection(self.copies).amount

    def bits(self, shard: CutShard) -> int:
        return int(self.chosen[shard.name].bits, 16) if shard.name in self.chosen else shard.all_bits

    def source(self, shard: CutShard, bits: int | None = None) -> CutSource:
        bits = self.bits(shard) if bits is None else bits
        chosen = None if bits == shard.all_bits else f"{bits:x}"
        return CutSource(self._pack, shard.extent, self.copies, chosen, shard.stored_copies)

    @property
    def sources(self) -> list[CutSource]:
        return [self.source(shard) for shard in self.shards]

    def fields(self) -> list[Column]:
        """What the scores and the recipe's own steps before this stage have found of each cut."""
        return [column for step in self._steps for column in step.columns(self.name)]

    def join(
        self, group: str, function: Function, settings: dict[str, Any], inputs: dict[str, str], params: dict[str, Any]
    ) -> Task:
        """A task that goes through all its cuts. Text, order and paths enter here, and not in the shards."""
        stage, fields = self._stage, self.fields()
        own = {"set": self.name, "taken": self.amount, "sources": self.sources, "fields": fields}
        return stage.task(
            f"{group}/manifest",
            self.name,
            function,
            settings=settings,
            inputs={"cuts": self.digest, "work_dir": str(stage.work.root)} | fields_input(fields) | inputs,
            params=own | {"audio": self.audio_folders} | params,
        )


def order_settings(stage: Stage, set_name: str) -> dict[str, Any]:
    """What decides the order of a set's manifest, for `write_cuts`."""
    shuffle = stage.settings.shuffle and set_name in stage.settings.train_sets
    return {"shuffle": shuffle} | (stage.pick("seed") if shuffle else {})


def changes_chosen(stage: Stage) -> list[str]:
    """The steps before the stage that change cuts, each with its options."""
    return [" ".join((each.info.name, *each.own_settings().values())) for each in stage.changers()]


def latest_cuts(stage: Stage, source: str, set_name: str) -> tuple[Path, Stamp] | None:
    """The manifest of `source`, or of the last of the recipe's own steps that follow it and precede this stage."""
    steps = [step for step in table_stages(stage.extensions("cuts", (set_name,))) if step.features_from() == source]
    return (steps[-1] if steps else stage.earlier(source, [set_name])).cuts_manifest(set_name)
