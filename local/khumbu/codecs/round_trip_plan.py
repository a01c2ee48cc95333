"""Which of stage 5's codes are decoded again."""

from pathlib import Path

from khumbu.codecs.table import CODECS
from khumbu.digests import digest, rank
from khumbu.engine.stage import Stage
from khumbu.engine.task import Task
from khumbu.settings.common import Settings
from khumbu.table.shards import Shards

_USUAL_SECONDS, _MOST_SHARDS = 180.0, 50


def seconds_to_decode(given: Settings) -> float:
    if given.round_trip_seconds is not None:
        return float(given.round_trip_seconds)
    return 0.0 if given.codec == "encodec" else _USUAL_SECONDS


def decoding_task(stage: Stage, shards: Shards, model: tuple[Path, str], rate: int, folder: Path) -> Task:
    cuts, codec, seconds = shards.cuts, CODECS[stage.settings.codec], seconds_to_decode(stage.settings)
    filled = [(shard, files) for shard, files in zip(cuts.shards, shards.files, strict=True) if cuts.bits(shard)]
    chosen = sorted(filled, key=lambda pair: rank(pair[0].name))[:_MOST_SHARDS]
    sources = [(cuts.source(shard), files) for shard, files in chosen]
    return stage.task(
        "round_trip",
        "round trip",
        "khumbu.codecs.round_trip:decode_sample",
        settings=stage.pick("codec", *codec.options) | {"round_trip_seconds": seconds},
        inputs={
            "codec_model": model[1],
            "cuts": digest([cuts.digest_of_all, [each.audio(copies=False) for each in cuts.shards]]),
        },
        params={"shards": sources, "model": str(model[0]), "folder": folder, "rate": rate},
        seconds=seconds,
    )
