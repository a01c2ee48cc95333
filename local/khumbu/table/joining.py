"""The one join: a set's cuts with their columns, each accounted for, as a manifest in order or shuffled."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from khumbu.counts import Amount
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.engine.sections import Section, run_in_sections
from khumbu.engine.task import Task
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import Dropped, Rejected
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.storage.shuffle import KeyedLines, shuffled, spill
from khumbu.table.columns import Column, Row, ShardFiles, attacher, with_fields
from khumbu.table.layout import CutSource

T = TypeVar("T")
_CUTS_A_BATCH = 500


def write_cuts(job: Job, path: Path, batches: Iterable[KeyedLines], expected: int) -> None:
    """Shuffled if the task's settings say so. `expected` is about how many cuts there are."""
    if buckets := job.task.params.get("buckets"):  # a section of a shuffled manifest
        import numpy as np

        own = spill_of(job.work, job.task)
        with job.output(own).open("wb") as file, job.output(own.with_suffix(".npy")).open("wb") as offsets:
            np.save(offsets, spill(batches, buckets, job.settings["seed"], file))
        return
    blocks: Iterator[list[bytes] | None] = (lines for _, lines in batches)
    if job.settings.get("shuffle"):
        blocks = shuffled(batches, expected, job.settings["seed"], path.parent)
    jsonl.write_blocks(job.output(path), blocks)


def spill_of(work: WorkDir, section: Task) -> Path:
    return work.interim(section.stage, section.name)


def in_batches(items: Iterable[T]) -> Iterator[list[T]]:
    items = iter(items)
    return iter(lambda: list(itertools.islice(items, _CUTS_A_BATCH)), [])


def keyed(cuts: Iterable[Cut]) -> Iterator[KeyedLines]:
    return (([cut.id for cut in batch], list(map(jsonl.encode, batch))) for batch in in_batches(cuts))


def accounted(cuts: Iterable[Cut], accounts: Accounts, join: Callable[[Cut], T]) -> Iterator[T]:
    for cut in cuts:
        try:
            result = join(cut)
        except Dropped as rule:
            accounts.drop(cut.duration, str(rule))
        except Rejected as reason:
            accounts.reject(cut.id, cut.duration, str(reason))
        else:
            accounts.keep(cut.duration)
            yield result


def joined(job: Job, accounts: Accounts, visit: Callable[[Cut, Row], object] | None = None) -> Iterator[Cut]:
    """The set's cuts with the task's `columns` and `fields`.

    `visit` is given each cut with its row of the task's own shards, and may raise Rejected or Dropped.
    """
    columns, fields = (
        job.param(name, list[Column]) if name in job.task.params else [] for name in ("columns", "fields")
    )
    own = Column("", job.param("files", list[ShardFiles] | None) if visit else None)  # type: ignore[arg-type]
    job.uses.update(job.task.params.get("audio", ()))

    def joiner_for(shard: int) -> Callable[[Cut], Cut]:
        attach, row_of = attacher(job, columns, shard), own.reader(job, shard)

        def join(cut: Cut) -> Cut:
            row, cut = row_of(cut), attach(cut)
            visit(cut, row)  # type: ignore[misc]
            return cut

        return with_fields(job, fields, shard, join if visit else attach)

    for shard, source in enumerate(job.param("sources", list[CutSource])):
        yield from accounted(source.read(job.work.root), accounts, joiner_for(shard))


def visit_all(job: Job, table: str, visit: Callable[[Cut, Row], object]) -> None:
    """For a join that writes no manifest. `table` names its table of rejects."""
    with Accounts(job, table, job.param("taken", Amount)) as accounts:
        deque(joined(job, accounts, visit), 0)


def join_columns(job: Job, visit: Callable[[Cut, Row], object] | None = None) -> None:
    def join(job: Job) -> None:
        variant, taken = job.task.params.get("variant"), job.param("taken", Amount)
        with Accounts(job, f"{variant}_{job.task.label}" if variant else job.task.label, taken) as accounts:
            write_cuts(job, job.path("manifest"), keyed(joined(job, accounts, visit)), taken.utterances)

    run_in_sections(job, join, _note_usage)


def _note_usage(job: Job, _: list[Section]) -> None:
    """If the shards hold codes, the stamp says how often each is used."""
    counted = (job.work.root / part.usage for files in job.param("files", list[ShardFiles]) for part in files.parts)
    if paths := [path for path in counted if path.exists()]:
        from khumbu.table.results import summed

        job.facts["usage"] = summed(paths)
