"""Planning the sections of a task that writes a manifest of cuts.

A shuffled manifest takes two rounds. Workers sort their sections' lines into buckets, and then write the buckets.
"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from khumbu.code.reference import Reference
from khumbu.counts import Amount
from khumbu.digests import file_digest
from khumbu.engine.job import SECTION, Job
from khumbu.engine.sections import ByteRange, SectionTask, run_in_sections, step_in_sections
from khumbu.engine.sharding import into_shards
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.storage import jsonl, shuffle
from khumbu.table.columns import Column
from khumbu.table.joining import join_columns, spill_of
from khumbu.table.layout import CutSource
from khumbu.table.table import Table

T = TypeVar("T")
Describe = Callable[[Sequence[T]], tuple[object, dict[str, Any], Amount]]  # as `SectionTask.of` takes them

MOST_A_SECTION = 100_000  # cuts
_MOST_SPILLS = 200  # a worker that writes buckets opens a file of each


def sections_of_cuts(
    stage: Stage, task: Task, manifest: str, parts: Sequence[T], describe: Describe[T], expected: int
) -> list[list[SectionTask]]:
    """Gives a section for each part. A shuffle groups the parts if they are many. `expected` counts the cuts."""
    if len(parts) < 2:
        return []
    if not task.settings.get("shuffle"):
        return [[SectionTask.of(task, *describe([part])) for part in parts]]
    buckets, spilling = shuffle.num_buckets(expected), []
    for group in _slices(len(parts), min(len(parts), _MOST_SPILLS)):
        source, params, amount = describe(parts[group])
        spilling.append(SectionTask.of(task, (source, buckets), params | {"buckets": buckets}, amount))
    spills = [stage.work.relative(spill_of(stage.work, each.task)) for each in spilling]
    merge, keys = task.replace(function=Reference.to(merge_buckets)), [each.task.inputs[SECTION] for each in spilling]
    merging = [
        SectionTask.of(merge, (keys, own), {"spills": spills, "own": own, "manifest": manifest}, Amount(), "_merged")
        for each in _slices(buckets, min(buckets, len(spills)))
        for own in [(each.start, each.stop)]
    ]
    return [spilling, merging]


def _slices(length: int, count: int) -> list[slice]:
    return [slice(length * place // count, length * (place + 1) // count) for place in range(count)]


def merge_buckets(job: Job) -> None:
    run_in_sections(job, _merge, lambda *_: None)


def _merge(job: Job) -> None:
    import numpy as np

    paths = [job.work.root / name for name in job.param("spills", list[str])]
    with ExitStack() as stack:
        spills = [(stack.enter_context(path.open("rb")), np.load(path.with_suffix(".npy"))) for path in paths]
        blocks = shuffle.merged(spills, range(*job.param("own", tuple[int, int])), paths[0].parent)
        jsonl.write_blocks(job.output(job.path("manifest")), blocks)


def joins_step(stage: Stage, joins: list[Task]) -> Step:
    return step_in_sections(stage, joins, partial(_sections_of_join, stage))


def _sections_of_join(stage: Stage, join: Task) -> list[list[SectionTask]]:
    sources, root = join.params["sources"], stage.work.root
    if join.function != Reference.to(join_columns) or not sources:
        return []
    table = Table(stage, join.label, sources[0].copies)
    amounts = list(map(table.amount_of, table.shards))
    runs = into_shards(
        range(len(sources)), lambda n: table.shards[n].name, lambda n: amounts[n].utterances, MOST_A_SECTION
    )

    def cuts_state(source: CutSource) -> object:
        extents = filter(None, (source.extent, source.stored_copies))
        return source.copies, source.chosen, [ByteRange.of(root / source.pack, each).checksum for each in extents]

    def column_state(column: Column) -> object:
        indexes = [file_digest(root / part.index) for files in column.files or () for part in files.parts]
        return replace(column, digest="", left_out=""), indexes

    def describe(own: Sequence[list[int]]) -> tuple[object, dict[str, Any], Amount]:
        shards = slice(own[0][0], own[-1][-1] + 1)
        columns = {name: [each.of_shards(shards) for each in join.params[name]] for name in ("columns", "fields")}
        states = (
            [column_state(each) for each in itertools.chain(*columns.values())],
            list(map(cuts_state, sources[shards])),
        )
        params: dict[str, Any] = join.params | columns | {"sources": sources[shards], "files": []}
        return (states, str(root), params["audio"]), params, sum(amounts[shards], Amount())

    parts = [places for _, places in runs]
    return sections_of_cuts(stage, join, join.params["manifest"], parts, describe, table.amount.utterances)
