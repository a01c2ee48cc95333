"""A shard of a step that changes cuts: checking each new value, and storing changed audio."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from khumbu.arrays import Floats
from khumbu.audio.clips import as_flac
from khumbu.audio.levels import MOST_OVERSHOOT
from khumbu.changes.cuts import Text
from khumbu.engine.job import Job
from khumbu.errors import Rejected
from khumbu.manifests import Cut, resampled
from khumbu.table.columns import Row, ShardFiles
from khumbu.table.layout import MIN_SECONDS
from khumbu.table.results import Unfit, plain
from khumbu.table.runner import step_of, write_rows


def change_shard(job: Job) -> None:
    step, column = step_of(job), job.param("changes", str)
    folder = job.work.root / str(job.param("files", ShardFiles).archive)
    (staging := job.output(folder)).mkdir()

    def store(cut: Cut, result: Any) -> Row:
        if result is None:
            return Row(cut.id)
        if column == "audio":
            return _stored(cut, _samples(result), step.sampling_rate or cut.sampling_rate, staging)
        if column == "span":
            return Row(cut.id, value=_span(result))
        if column == "text" and isinstance(result, Text):
            return Row(
                cut.id,
                value=replace(result, text=result.text and " ".join(result.text.split()), fields=plain(result.fields)),
            )
        if not isinstance(result, str):
            raise Unfit(f"a {type(result).__name__}, where a {column} is a string")
        return Row(cut.id, value=" ".join(result.split()))

    write_rows(job, step, store)
    if not any(staging.iterdir()):
        job.withdraw(folder)


def _span(result: Any) -> list[float]:
    span = np.asarray(plain(result))
    if span.shape != (2,) or span.dtype.kind not in "iuf":
        raise Unfit(f"{result!r:.60}, where a span is (start, end) in seconds")
    return [float(each) for each in plain(span.tolist())]


def _samples(result: Any) -> Floats:
    """Samples past ±1 are scaled down, since FLAC would clip them."""
    samples = np.concatenate(list(map(plain, result))) if isinstance(result, Iterator) else np.asarray(plain(result))
    if samples.dtype.kind != "f" or samples.size not in samples.shape:
        raise Unfit(f"{samples.dtype} of shape {list(samples.shape)}, where audio is one channel of floats")
    if not np.isfinite(samples).all():
        raise Rejected("its changed audio has samples that are not finite")
    if (peak := float(np.abs(samples).max(initial=0))) > MOST_OVERSHOOT:
        raise Unfit(f"samples up to {peak:.3g}, where audio lies within ±1")
    return np.asarray(samples.ravel() / max(1.0, peak), np.float32)


def _stored(cut: Cut, samples: Floats, rate: int, folder: Path) -> Row:
    """The file is named after its samples."""
    if len(samples) < MIN_SECONDS * rate:
        raise Rejected(f"its changed audio is too short: {len(samples)} samples")
    flac = as_flac(resampled(cut, rate), [samples])
    (folder / (name := f"{hashlib.sha256(flac).hexdigest()[:20]}.flac")).write_bytes(flac)
    return Row(cut.id, name, (len(samples),), value=rate)
