"""A large set's task in sections, so that workers can share it and a rerun redoes only the sections that changed.

Each section runs the task's own function on a part of the set. The driver then puts their outputs end to end, since
joined gzip files are one gzip file. Its stamp notes where each section lies, and the next run copies from there.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from khumbu.counts import Amount, Counts
from khumbu.digests import digest
from khumbu.engine.accounts import settle_accounts
from khumbu.engine.executors.choice import runs_on_this_machine
from khumbu.engine.executors.machine import cores
from khumbu.engine.job import SECTION, Job
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.engine.work_dir import is_table_of_rejects
from khumbu.storage.packs import Extent

SECTIONS = "sections"  # a fact, and a param of the task that joins them
_LEAST_FOR_WORKERS = 100_000  # utterances
_LEAST_FOR_A_GRID = 5_000_000  # fewer take the driver less time than jobs may wait in a queue
_BLOCK_BYTES = 1 << 20


class ByteRange(msgspec.Struct, array_like=True):
    offset: int
    size: int
    checksum: str

    @staticmethod
    def of(path: Path, extent: Extent) -> "ByteRange":
        checksum = hashlib.sha256()
        for block in _blocks(path, extent):
            checksum.update(block)
        return ByteRange(*extent, checksum.hexdigest()[:16])

    @property
    def extent(self) -> Extent:
        return self.offset, self.size


class Section(msgspec.Struct, omit_defaults=True):
    ranges: dict[str, ByteRange]  # by the task's outputs
    counts: Counts
    key: str = ""  # a digest of all that it was made from
    encoded_facts: str = "{}"  # as text, which costs little to those who read the stamp for its other facts
    uses: list[str] = []

    @property
    def facts(self) -> dict[str, Any]:
        return msgspec.json.decode(self.encoded_facts, type=dict[str, Any])


def sections_of(stamp: Stamp) -> list[Section]:
    """There are none if the set is small, or an earlier release wrote it."""
    return msgspec.convert(stamp.facts.get(SECTIONS, []), list[Section])


class SectionTask(NamedTuple):
    task: Task
    utterances: int

    @staticmethod
    def of(whole: Task, source: object, params: dict[str, Any], amount: Amount, kind: str = "") -> "SectionTask":
        """`source` must change whenever this part of the whole task's inputs does."""
        key = digest([whole.version, whole.settings, source])
        name, params = f"{whole.name}/{SECTIONS}{kind}/{SHARDS}/{key}", params | {SECTION: key}
        inputs = {SECTION: key, "attempt": os.urandom(6).hex()}  # an earlier run's files may not have reached the disk
        task = whole.replace(name=name, inputs=inputs, params=params, seconds=amount.seconds, form={})
        return SectionTask(task, amount.utterances)


def step_in_sections(stage: Stage, tasks: list[Task], plan: Callable[[Task], list[list[SectionTask]]]) -> Step:
    """`plan` gives the section tasks of a stale task, in rounds that follow each other; or none for a small set.

    The outputs must have the same bytes however the work is shared out.
    """

    def divide(stale: list[Task]) -> tuple[list[Step], list[Task]]:
        rounds, joining, utterances = (list[SectionTask](), list[SectionTask]()), [], 0
        for task in stale:
            planned = plan(task)
            # A shuffled manifest's sections are never reused, so they help only when workers share them.
            if planned[1:] and not _is_worth_workers(stage, sum(each.utterances for each in planned[0])):
                planned = []
            kept = _intact_sections(stage, task) if len(planned) == 1 else {}
            for tasks, own in zip(rounds, planned, strict=False):
                tasks += (new := [each for each in own if each.task.inputs[SECTION] not in kept])
                utterances += sum(each.utterances for each in new)
            parts = [kept.get(each.inputs[SECTION], each.name) for own in planned for each, _ in own]
            params = {SECTIONS: parts, "keeps_sections": len(planned) == 1} if planned else {}
            joining.append(task.replace(params=task.params | params))
        on_driver = not _is_worth_workers(stage, utterances)
        # The largest come first, so that the workers end together.
        in_order = (sorted(own, key=lambda each: -each.utterances) for own in rounds)
        return [Step([each.task for each in own], on_driver, only_writes_paths=True) for own in in_order], joining

    # A run that failed may have left some.
    left = (name for task in tasks for name in stage.stamps.names(task.stage, task.name) if f"/{SECTIONS}" in name)
    return Step(tasks, on_driver=True, withdrawn=tuple(left), divide=divide)


def _intact_sections(stage: Stage, task: Task) -> dict[str, Section]:
    """Those that the task's present outputs hold, by their keys."""
    stamp, root = stage.stamps.find(task.stage, task.name), stage.work.root
    if not stamp or stamp.version != task.version or stamp.outdated or stage.run.options.force:
        return {}
    return {
        section.key: section
        for section in sections_of(stamp)
        if all(
            not own.size or ((root / name).is_file() and ByteRange.of(root / name, own.extent) == own)
            for name, own in section.ranges.items()
        )
    }


def _is_worth_workers(stage: Stage, utterances: int) -> bool:
    if runs_on_this_machine(options := stage.run.options, uses_model=False):
        return (options.nj or cores()) > 1 and utterances >= _LEAST_FOR_WORKERS
    return utterances >= _LEAST_FOR_A_GRID


def run_in_sections(job: Job, work: Callable[[Job], object], finish: Callable[[Job, list[Section]], None]) -> None:
    """A task's function. `work` writes the set or one section and returns its facts, and `finish` sums those up."""
    if SECTIONS in job.task.params:
        sections = _concatenate(job)
        finish(job, sections)
        job.facts |= {SECTIONS: sections} if job.task.params["keeps_sections"] else {}
        return
    facts = msgspec.json.encode(work(job) or {}).decode()
    if job.section_outputs is not None:
        # The counts stay out of the stamp's own, since only the whole set is held to --max-reject-rate.
        job.facts, job.counts = {"own": facts, "outputs": job.section_outputs, "counts": job.counts or Counts()}, None
        return
    finish(job, [Section({}, job.counts or Counts(), "", facts)])


def _concatenate(job: Job) -> list[Section]:
    sections, ends, files = [], dict[str, int](), dict[str, Path]()
    for part in job.param(SECTIONS, list[Section | str]):
        section, sources = (part, {}) if isinstance(part, Section) else _as_section(job.stamps.get(job.stage, part))
        for name, own in section.ranges.items():
            if name not in files:
                files[name] = job.output(job.work.root / name)
            with files[name].open("ab") as file:
                file.writelines(_blocks(job.work.root / sources.get(name, name), own.extent) if own.size else ())
            own.offset, ends[name] = ends.get(name, 0), ends.get(name, 0) + own.size
        job.uses.update(section.uses)
        sections.append(section)
    counts = sum((each.counts for each in sections), Counts(taken=job.param("taken", Amount)))
    table = next(filter(is_table_of_rejects, files))
    settle_accounts(job, counts, job.work.root / table)
    return sections


def _as_section(stamp: Stamp) -> tuple[Section, dict[str, str]]:
    """A finished section task, with the file that holds its part of each output."""
    sources: dict[str, str] = stamp.facts["outputs"]
    ranges = {
        name: ByteRange(0, stamp.outputs[file].size, stamp.outputs[file].checksum) for name, file in sources.items()
    }
    counts = msgspec.convert(stamp.facts["counts"], Counts)
    return Section(ranges, counts, stamp.inputs[SECTION], stamp.facts["own"], stamp.uses), sources


def note_sections(job: Job, borders: dict[Path, list[int]], amounts: Iterable[Amount]) -> None:
    """For a task that has written sections in one pass. `borders` has the offsets between them in each output."""
    ranges = {}
    for path, offsets in borders.items():
        ends = [*offsets, (file := job.temporary_of(path)).stat().st_size]
        extents = ((start, end - start) for start, end in zip([0, *offsets], ends, strict=True))
        ranges[job.work.relative(path)] = [ByteRange.of(file, extent) for extent in extents]
    job.facts[SECTIONS] = [
        Section({name: own[place] for name, own in ranges.items()}, Counts(kept=amount))
        for place, amount in enumerate(amounts)
    ]


def _blocks(path: Path, extent: Extent) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(extent[0])
        for start in range(0, extent[1], _BLOCK_BYTES):
            yield file.read(min(_BLOCK_BYTES, extent[1] - start))
