"""The stages whose results an export or a loader puts on the cuts."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from khumbu.digests import digest
from khumbu.errors import UserError
from khumbu.steps.exports.shard_results import ShardResults
from khumbu.steps.shards import ShardedSet, Shards, fields_input, has_joined
from khumbu.steps.text.phoneme_plan import PhonemePlan

_OfShard = Callable[[int], dict[str, Any]]


def _features(field: str, stage: Any, name: str) -> _OfShard:
    stored = stage.stored(stage.shards(name))
    return lambda place: {field: stored.of_shard(place)}


def _phonemes(stage: Any, name: str) -> _OfShard:
    files = PhonemePlan(stage, stage.manifest).shards(name).files
    return lambda place: {"phonemes": files[place]}


def _indexes(stage: Any, name: str) -> _OfShard:
    fields = stage.stored(name)
    return lambda place: {"indexes": [each.of_shard(place) for each in fields]}


# What each stage adds to a `Carried`.
MAKERS: dict[str, Callable[[Any, str], _OfShard]] = {
    "fbank": partial(_features, "fbank"),
    "codec": partial(_features, "codes"),
    "tokens": _phonemes,
    "codebooks": _indexes,
}


def has_made(maker: Any, name: str) -> bool:
    """Whether one of the `MAKERS` has results for a set. They may be out of date."""
    return bool(has_joined(maker, name) if maker.info.name == "tokens" else maker.has_results(name, any_variant=True))


def is_current(maker: Any, name: str) -> bool:
    with suppress(UserError):
        return bool(
            PhonemePlan(maker, maker.manifest).stands(name) if maker.info.name == "tokens" else maker.is_current()
        )
    return False


def results_by_shard(
    cuts: ShardedSet, makers: dict[str, Any], codes: Shards | None
) -> tuple[list[ShardResults], dict[str, str]]:
    """For each of stage 3's shards, and the inputs that stand for all of it. `codes` are those of the speed copies."""
    name, fields = cuts.name, cuts.fields()
    shards = [ShardResults(source, [each.of_shard(n) for each in fields]) for n, source in enumerate(cuts.sources)]
    inputs = {"cuts": cuts.digest} | fields_input(fields)
    for each, maker in makers.items():
        inputs[f"{each}_cuts"] = digest([(join := maker.cuts_manifest(name)[1]).digest, join.inputs])
        made = MAKERS[each](maker, name)
        shards = [msgspec.structs.replace(shard, **made(place)) for place, shard in enumerate(shards)]
    if codes:
        inputs["codes_of_the_speed_copies"], stored = codes.digest, makers["codec"].stored(codes)
        for place, shard in enumerate(shards):
            shard.codes_of_copies = stored.of_shard(place)
    return shards, inputs
