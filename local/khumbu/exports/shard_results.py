"""All that the stages have made of a shard's cuts, gathered for an export."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.errors import Rejected
from khumbu.exports.contents import PHONEMES
from khumbu.manifests import Cut, Features, StoredArray, TemporalArray, resampled
from khumbu.table.columns import Column, Reader, ShardFiles, fields_input, with_fields
from khumbu.table.layout import CutSource
from khumbu.table.shards import Shards
from khumbu.table.table import Table, TableStage, table_stages

Stored = Features | StoredArray | TemporalArray


class Gathered(NamedTuple):
    cut: Cut
    phonemes: list[str] | None
    arrays: dict[str, Stored]


class ShardResults(msgspec.Struct):
    cuts: CutSource
    fields: list[Column]
    columns: list[Column] = []  # of the stages that write manifests of their own

    def of_arrays(self) -> list[ShardFiles]:
        """Their indexes have each array's checksum."""
        columns = (each for each in (*self.columns, *self.fields) if not each.keys and each.name != PHONEMES)
        return [files for each in columns for files in each.files or ()]

    def gatherer(self, job: Reader, rate: int | None) -> Callable[[Cut], Gathered]:
        """It raises Rejected for a cut that a stage could not hear."""
        readers = [(column, column.reader(job, 0)) for column in self.columns]
        measured = with_fields(job, self.fields, 0, lambda cut: cut)

        def gather(cut: Cut) -> Gathered:
            cut, tokens, arrays = measured(cut), None, dict[str, Stored]()
            for column, read in readers:
                if column.name == PHONEMES:
                    with suppress(Rejected):  # a text without phonemes is still a text
                        tokens = read(cut).tokens
                elif column.covers(cut) and (stored := column.value(cut, read(cut))):
                    arrays[column.name] = stored
            arrays |= {name: each for name, each in (cut.custom or {}).items() if isinstance(each, Stored)}
            return Gathered(resampled(cut, rate or cut.sampling_rate), tokens or None, arrays)

        return gather


def makers_before(stage: Stage, sets: tuple[str, ...]) -> list[TableStage]:
    """The stages whose results an export or a loader puts on the cuts, beside the fields of stage 3's extensions."""
    names = [name for name in stage.run.recipe.stages if stage.follows(name)]
    found = table_stages(stage.earlier(name, sets) for name in names)
    return [each for each in found if not each.extends and hasattr(each, "manifest")]


def results_by_shard(
    cuts: Table, makers: list[TableStage], codes: Shards | None
) -> tuple[list[ShardResults], dict[str, str]]:
    """For each of stage 3's shards, and the inputs that stand for all of it. `codes` are those of the speed copies."""
    fields, columns = cuts.fields(), list[Column]()
    inputs = {"cuts": cuts.digest} | fields_input(fields)
    for maker in makers:
        inputs[f"{maker.info.name}_cuts"] = digest([(join := maker.join_stamp(cuts.name)).digest, join.inputs])
        columns += maker.columns(cuts.name)
        if codes and maker.info.name == "codec":
            inputs["codes_of_the_speed_copies"] = codes.digest
            columns.append(codes.column("codes", "copies"))
    shards = enumerate(cuts.sources)
    return [
        ShardResults(own, *([each.of_shard(n) for each in kind] for kind in (fields, columns))) for n, own in shards
    ], inputs
