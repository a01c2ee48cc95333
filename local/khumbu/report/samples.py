"""A few utterances with all that was made of them, read from one shard of each set."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from khumbu import stages
from khumbu.arrays import Array
from khumbu.codecs.round_trip import pairs_in
from khumbu.digests import rank
from khumbu.errors import UserError
from khumbu.manifests import Cut
from khumbu.report.media import SHOWN_SECONDS, picture
from khumbu.report.stages import StageView
from khumbu.report.view import Report
from khumbu.table.columns import Row, ShardFiles, rows_in
from khumbu.table.table import Table

_SAMPLES, _MOST_PHONEMES, _LILCOM_CHUNKS = 3, 400, 4


class Picture(NamedTuple):
    stage: str
    caption: str
    url: str
    rows: tuple[str, str]  # what its top and its bottom row are


@dataclass
class Sample:
    set_name: str
    cut: Cut
    audio: str | None
    decoded: str | None = None  # from its codes
    phonemes: str = ""
    values: dict[str, object] = field(default_factory=dict)  # by the recipe's own steps
    pictures: list[Picture] = field(default_factory=list)


def samples(report: Report) -> dict[str, list[Sample]]:
    views, players = report.views, report.players
    stage = views["cuts"].stage
    # The cuts are shown as the steps have changed them, if those are done.
    if (last := report.run.stage("fbank")).changers() and not last.unfinished_upstream():
        stage = last
    by_set = []
    for task, _ in views["cuts"].with_fact("shards"):
        cuts = Table(stage, task.label, copies=False)
        shard = min(filter(cuts.bits, cuts.shards), key=lambda shard: rank(shard.name))
        chosen = sorted(
            cuts.source(shard).read(stage.work.root), key=lambda cut: (cut.duration > SHOWN_SECONDS, rank(cut.id))
        )
        by_set.append([(task.label, shard.name, cut) for cut in chosen[:_SAMPLES]])
    pairs = pairs_in(report.run.stage(stages.CODEC).decoded()) if report.facts("codec", "decoded") else []
    found, decoded = [], {cut.id: again for cut, again in pairs}
    for name, shard_name, cut in itertools.islice(
        filter(None, itertools.chain(*itertools.zip_longest(*by_set))), _SAMPLES
    ):
        found.append(sample := Sample(name, cut, players(cut), players(decoded[cut.id]) if cut.id in decoded else None))
        for view in (view for view in views.values() if getattr(view.stage, "shown_as", "") and not view.stage.changes):
            with suppress(UserError, OSError, KeyError, ValueError):  # damage is for validate.py to name
                _add(sample, view, f"{stage.key(name)}/shards/{shard_name}")
    return {"samples": sorted(found, key=lambda sample: not sample.decoded)}


def _add(sample: Sample, view: StageView, shard: str) -> None:
    stage: Any = view.stage
    work, name = stage.work, stage.info.name
    for files in (ShardFiles.of(stamp) for task, stamp in view.done if f"/{shard}" in f"/{task.name}"):
        if row := rows_in(work.root, files).get(sample.cut.id):
            sample.phonemes = sample.phonemes or " ".join(row.tokens[:_MOST_PHONEMES])
            if row.value is not None:
                sample.values[name] = row.value
            if row.archive and len(row.shape) == 2 and all(row.shape):
                frames = _first_frames(
                    Path(row.archive), row, round(row.shape[0] * SHOWN_SECONDS / sample.cut.duration)
                )
                width, caption = row.shape[1], f"{stage.shown_as}, {row.shape[0]:,} \u00d7 {row.shape[1]}"
                rows = (f"bin {width}", "bin 1") if frames.dtype.kind == "f" else ("codebook 1", f"codebook {width}")
                sample.pictures.append(Picture(name, caption, picture(frames), rows))


def _first_frames(archive: Path, row: Row, count: int) -> Array:
    """Without lhotse, which takes seconds to import."""
    import lilcom

    if archive.suffix == ".lca":
        offset, *sizes = map(int, row.key.split(","))
        with archive.open("rb") as file:
            file.seek(offset)
            return np.concatenate([lilcom.decompress(file.read(size)) for size in sizes[:_LILCOM_CHUNKS]])[:count]
    import h5py

    with h5py.File(archive, locking=False) as hdf5:
        stored = hdf5[row.key]
        frames: Array = stored[:count] if stored.shape else lilcom.decompress(stored[()].tobytes())[:count]
    return frames
