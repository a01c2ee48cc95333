"""Joining a `@per_cut` step's results onto the cuts, and summing them up in a few figures at any size."""

import heapq
import statistics
from collections import Counter
from typing import Any

import msgspec

from khumbu.digests import Digest, rank
from khumbu.engine.job import Job
from khumbu.table.columns import Row, ShardFiles, rows_in
from khumbu.table.joining import join_columns
from khumbu.table.layout import CutSource

_SAMPLED, _BINS, _COMMONEST, _LONGEST_SHOWN = 10_000, 24, 8, 60


class Summary(msgspec.Struct):
    numbers: int = 0
    least: float = 0.0
    most: float = 0.0
    median: float = 0.0  # this and all below are of a sample
    histogram: list[int] = []
    commonest: list[tuple[str, float]] = []  # other values, and arrays' shapes, each with its share

    def __str__(self) -> str:
        parts = (
            [f"from {self.least:.4g} to {self.most:.4g}, with a median of {self.median:.4g}"] if self.numbers else []
        )
        return ", ".join(parts + [f"{share:.0%} {value}" for value, share in self.commonest[:3]]) or "no results"


def join_results(job: Job) -> None:
    join_columns(job)
    summary, left_out, sample = Summary(), Digest(), list[tuple[int, Any]]()
    job.facts["left_out"] = ""
    for files, source in zip(job.param("files", list[ShardFiles]), job.param("sources", list[CutSource]), strict=True):
        rows = rows_in(job.work.root, files)
        for row in (rows[cut.id] for cut in source.read(job.work.root) if cut.id in rows):
            if row.fault or row.dropped:
                left_out.add(row.id)
                job.facts["left_out"] = left_out.hex()
                continue
            if _is_a_number(row.value):
                summary.least = min(summary.least, row.value) if summary.numbers else row.value
                summary.most = max(summary.most, row.value) if summary.numbers else row.value
                summary.numbers += 1
            sample.append((rank(row.id), row.value if _is_a_number(row.value) else _in_words(row)))
        if len(sample) > 2 * _SAMPLED:
            sample = heapq.nsmallest(_SAMPLED, sample, lambda pair: pair[0])
    job.facts["summary"] = _with_sample(summary, [value for _, value in sample])


def _is_a_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _in_words(row: Row) -> str:
    if row.key:
        return f"arrays of [{', '.join(['n', *map(str, row.shape[1:])])}]"
    return f"{type(row.value).__name__}s" if isinstance(row.value, list | dict) else repr(row.value)[:_LONGEST_SHOWN]


def _with_sample(summary: Summary, values: list[Any]) -> Summary:
    if numbers := list(filter(_is_a_number, values)):
        width = (summary.most - summary.least) / _BINS or 1
        bins = Counter(min(_BINS - 1, int((number - summary.least) / width)) for number in numbers)
        summary.median, summary.histogram = statistics.median(numbers), [bins[place] for place in range(_BINS)]
    others = Counter(value for value in values if isinstance(value, str)).most_common(_COMMONEST)
    summary.commonest = [(value, count / len(values)) for value, count in others]
    return summary
