"""A large set's join on the workers. Each writes a section of the manifest, and the driver puts those end to end.

A shuffled manifest takes two steps. Workers sort their shards' lines into buckets, and then write the buckets.
"""

import shutil
from contextlib import ExitStack
from functools import partial
from typing import Any

import msgspec

from khumbu.code.reference import Function, Reference
from khumbu.counts import Counts
from khumbu.engine.executors.choice import runs_on_this_machine
from khumbu.engine.executors.machine import cores
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.settings.common import RunOptions
from khumbu.storage import jsonl, shuffle
from khumbu.table.joining import join_accounts, join_columns, joined, keyed, note_usage

CUTS_A_SECTION = 50_000
_MOST_SECTIONS = 200  # a worker that writes buckets opens a file of each
_LEAST_CUTS_FOR_A_GRID = 5_000_000  # fewer take the driver less time than jobs may wait in a queue
_SECTIONS = "sections"


class _SectionAccounts:
    """The driver adds these up, and then checks the whole set's."""

    def __init__(self, rejects: jsonl.Writer) -> None:
        self.counts, self._rejects = Counts(), rejects

    def keep(self, seconds: float) -> None:
        self.counts.kept.add(seconds)

    def reject(self, name: str, seconds: float, reason: str) -> None:
        self._rejects.write((name, seconds, reason))

    def drop(self, seconds: float, why: str) -> None:
        self.counts.drop(seconds, why)


def joins_step(stage: Stage, joins: list[Task]) -> Step:
    """It also removes the sections that a run which failed has left."""
    left = (name for join in joins for name in stage.stamps.names(join.stage, f"{join.group}/{_SECTIONS}"))
    return Step(joins, on_driver=True, withdrawn=tuple(left), divide=partial(_divide, stage))


def _divide(stage: Stage, joins: list[Task]) -> tuple[list[Step], list[Task]]:
    """Whether a set has sections depends on its size alone, so its manifest has the same bytes on any executor."""
    joining, merging, last, cuts = list[Task](), list[Task](), list[Task](), 0
    for join in joins:
        expected = join.params["taken"].utterances
        count = min(expected // CUTS_A_SECTION, _MOST_SECTIONS, len(join.params["sources"]))
        if count < 2 or join.function != Reference.to(join_columns):
            last.append(join)
            continue
        buckets = shuffle.num_buckets(expected) if join.settings["shuffle"] else 0
        own = [_joining(stage, join, shards, buckets) for shards in _slices(len(join.params["sources"]), count)]
        spills = [task.params["lines"] for task in own]
        merges = [
            _task(
                stage,
                join,
                f"merged/{SHARDS}/{each.start}",
                merge_buckets,
                spills=spills,
                buckets=(each.start, each.stop),
            )
            for each in _slices(buckets, min(buckets, count))
        ]
        params = {"joined": [task.name for task in own], "written": [task.params["lines"] for task in merges or own]}
        last.append(join.replace(function=Reference.to(concatenate), params=join.params | params))
        joining, merging, cuts = joining + own, merging + merges, cuts + expected
    on_driver = not _is_worth_workers(stage.run.options, cuts)
    return [Step(tasks, on_driver, only_writes_paths=True) for tasks in (joining, merging)], last


def _is_worth_workers(options: RunOptions, cuts: int) -> bool:
    if runs_on_this_machine(options, uses_model=False):
        return (options.nj or cores()) > 1
    return cuts >= _LEAST_CUTS_FOR_A_GRID


def _slices(length: int, count: int) -> list[slice]:
    return [slice(length * place // count, length * (place + 1) // count) for place in range(count)]


def _joining(stage: Stage, join: Task, shards: slice, buckets: int) -> Task:
    columns = {name: [each.of_shards(shards) for each in join.params[name]] for name in ("columns", "fields")}
    name = f"joined/{SHARDS}/{shards.start}-{shards.stop}"
    own = {"sources": join.params["sources"][shards], "audio": join.params["audio"], "buckets": buckets}
    return _task(stage, join, name, join_section, **columns, **own)


def _task(stage: Stage, join: Task, name: str, function: Function, **params: Any) -> Task:
    name = f"{join.group}/{_SECTIONS}/{name}"
    params["lines"] = stage.work.interim(join.stage, name)
    return stage.task(name, join.label, function, settings=join.settings, inputs=join.inputs, params=params)


def join_section(job: Job) -> None:
    path, rejects = job.path("lines"), job.work.interim(job.stage, f"{job.task.name}.rejects")
    with jsonl.Writer(job.output(rejects)) as writer:
        batches = keyed(joined(job, accounts := _SectionAccounts(writer)))
        if buckets := job.param("buckets", int):
            import numpy as np

            with job.output(path).open("wb") as file, job.output(path.with_suffix(".npy")).open("wb") as offsets:
                np.save(offsets, shuffle.spill(batches, buckets, job.settings["seed"], file))
        else:
            jsonl.write_blocks(job.output(path), (lines for _, lines in batches))
    job.facts |= {"counts": accounts.counts, "rejects": job.work.relative(rejects)}


def merge_buckets(job: Job) -> None:
    import numpy as np

    paths = [job.work.root / name for name in job.param("spills", list[str])]
    with ExitStack() as stack:
        spills = [(stack.enter_context(path.open("rb")), np.load(path.with_suffix(".npy"))) for path in paths]
        blocks = shuffle.merged(spills, range(*job.param("buckets", tuple[int, int])), paths[0].parent)
        jsonl.write_blocks(job.output(job.path("lines")), blocks)


def concatenate(job: Job) -> None:
    """Gzip files that are put end to end are one gzip file."""
    with join_accounts(job) as accounts, job.output(job.path("manifest")).open("wb") as manifest:
        for stamp in (job.stamps.get(job.stage, name) for name in job.param("joined", list[str])):
            accounts.counts += msgspec.convert(stamp.facts["counts"], Counts)
            for reject in jsonl.read(job.work.root / stamp.facts["rejects"], tuple[str, float, str]):
                accounts.reject(*reject)
            job.uses.update(stamp.uses)
        for name in job.param("written", list[str]):
            with (job.work.root / name).open("rb") as section:
                shutil.copyfileobj(section, manifest)
    note_usage(job)
