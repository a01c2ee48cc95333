"""Checking and storing what a step gives for each cut."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from khumbu.arrays import Array
from khumbu.code.reference import Reference
from khumbu.engine.job import Job
from khumbu.errors import Rejected
from khumbu.manifests import Cut, num_frames, resampled
from khumbu.storage.archives import Archive
from khumbu.table.calls import Call
from khumbu.table.columns import Row, ShardFiles

_WINDOW_SECONDS = 0.25  # that frames may fall short by, where the audio is not padded


class Unfit(Exception):
    """A user's step gave something that its column cannot hold."""


class Results:
    """A shard's archive is made when the first array comes."""

    def __init__(self, job: Job) -> None:
        self._job, self._archive, self._usage = job, cast(Archive | None, None), Usage()
        self._declared: Any = job.param("call", Call).declared if "call" in job.task.params else None

    def store(self, cut: Cut, result: Any) -> Any:
        if isinstance(result, msgspec.Struct):  # one of khumbu's steps has made the row itself
            return result
        frame_shift = self._declared and self._declared.frame_shift
        if not isinstance(result, Iterator) and not isinstance(result := plain(result, frame_shift), np.ndarray):
            return Row(cut.id, value=result)
        if self._archive is None:
            path = self._job.work.root / str(self._job.param("files", ShardFiles).archive)
            self._archive = Reference.to(self._job.param("archive", str))(self._job.output(path))
        row = Row(
            cut.id, *self._archive.write(cut.id, self._counted(result if isinstance(result, Iterator) else [result]))
        )
        if frame_shift:
            self._require_frames(row.shape, cut, frame_shift)
        return row

    def _counted(self, pieces: Iterable[Any]) -> Iterator[Array]:
        for piece in map(plain, pieces):
            if self._job.task.params.get("is_codes"):
                if piece.ndim != 2 or piece.dtype.kind not in "iu" or piece.min(initial=0) < 0:
                    raise Unfit("other than [frames, codebooks] of whole numbers from 0")
                self._usage.count(piece)
            yield piece

    def _require_frames(self, shape: tuple[int, ...], cut: Cut, frame_shift: float) -> None:
        """Otherwise lhotse would cut the array in the wrong places, or refuse it."""
        rows, rate, seconds = shape[0], self._declared.rate, cut.duration
        if abs(rows * frame_shift - seconds) > _WINDOW_SECONDS + 2 * frame_shift:
            raise Unfit(f"{rows} rows for {seconds:g} s, where frame_shift asks for about {seconds / frame_shift:.0f}")
        if getattr(self._declared, "writes", "") == "features":
            exact = num_frames(resampled(cut, rate).num_samples, hop := round(frame_shift * rate))
            if len(shape) != 2 or rows != exact:
                raise Unfit(f"{list(shape)}, where lhotse needs [{exact}, width]: (samples + {hop // 2}) // {hop} rows")

    def close(self) -> None:
        if self._archive:
            self._archive.close()
        if self._usage.counts.size:
            self._usage.save(self._job.output(self._job.work.root / self._job.param("files", ShardFiles).usage))


def plain(result: Any, frame_shift: float | None = None, is_inside: bool = False) -> Any:
    """An array of numbers, or what JSON holds."""
    if hasattr(result, "detach"):
        result = result.detach().cpu().numpy()
    if isinstance(result, np.ndarray) and result.ndim and not is_inside:
        if result.dtype.kind not in "biufc":
            raise Unfit(f"an array of {result.dtype}, which is no kind of number")
        return result
    if frame_shift and result is not None:
        raise Unfit(f"a {type(result).__name__}, where frame_shift asks for an array")
    if isinstance(result, np.ndarray | np.generic):
        result = result.tolist()
    if isinstance(result, float) and not math.isfinite(result):
        raise Rejected(f"its result {'holds' if is_inside else 'is'} {result}")
    if isinstance(result, list | tuple):
        return [plain(each, is_inside=True) for each in result]
    if isinstance(result, dict):
        return {str(name): plain(each, is_inside=True) for name, each in result.items()}
    if not isinstance(result, int | float | str | None):
        raise Unfit(f"a {type(result).__name__}, and not a number, a string, an array, a list, a dict or None")
    return result


class Usage:
    """How often each entry of each codebook is chosen. Shards keep their counts, and a set's stamp their sum."""

    def __init__(self) -> None:
        self.counts: Array = np.zeros((0, 0), np.int64)  # [codebooks, entries]

    def count(self, codes: Array) -> None:
        books, size = codes.shape[1], int(codes.max(initial=0)) + 1
        self.add(np.bincount((codes + size * np.arange(books)).ravel(), minlength=books * size).reshape(books, size))

    def add(self, counts: Array) -> None:
        if any(lacking := np.maximum(0, np.subtract(counts.shape, self.counts.shape))):
            self.counts = np.pad(self.counts, [(0, more) for more in lacking])
        self.counts[: counts.shape[0], : counts.shape[1]] += counts

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.save(file, self.counts)


def summed(paths: list[Path]) -> list[list[int]]:
    usage = Usage()
    for path in paths:
        usage.add(np.load(path))
    counts: list[list[int]] = usage.counts.tolist()
    return counts
