"""Finding and removing the results of other settings. Trained models, and sets that are not chosen, always stay."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from khumbu.engine.cleanup import Cleanup, all_results, may_be_edited
from khumbu.engine.lease import remove
from khumbu.engine.result_cache import CachedResult, ResultCache
from khumbu.engine.run import Run
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import SHARDS, Task, is_shard
from khumbu.errors import UserError
from khumbu.settings.values import show

# These keep the stamps and files of each teacher, layer or count of codebooks side by side.
_WITH_VARIANTS = ("codec", "teacher", "quantizer", "codebooks")


@dataclass
class Spare:
    stage: str
    description: str
    cached: list[CachedResult] = field(default_factory=list)
    stamped: dict[str, Stamp] = field(default_factory=dict)

    @property
    def files(self) -> dict[str, int]:
        """In place, and so maybe in use."""
        stamps = *self.stamped.values(), *(kept.stamp for kept in self.cached if is_shard(kept.name))
        return {name: output.size for stamp in stamps for name, output in stamp.outputs.items()}


def spare_results(stage: Stage) -> list[Spare]:
    """Raises UserError where the stage cannot say what it needs."""
    name, result_cache = stage.info.name, ResultCache(stage.work, stage.stamps, stage.info.name)
    has_former_sets = any(_is_of_a_former_set(each, stage) for each in stage.stamps.names(name))
    if not (name in _WITH_VARIANTS or has_former_sets or any(result_cache)):
        return []
    tasks, is_done = _planned(stage)
    found: dict[str, Spare] = {}
    for description, kept in _unwanted_in_the_cache(stage, result_cache, tasks, is_done):
        found.setdefault(description, Spare(name, description)).cached.append(kept)
    for description, other, stamp in _unplanned(stage, tasks) if is_done else ():
        found.setdefault(description, Spare(name, description)).stamped[other] = stamp
    return list(found.values())


def _unwanted_in_the_cache(
    stage: Stage, result_cache: ResultCache, tasks: list[Task], is_done: bool
) -> Iterator[tuple[str, CachedResult]]:
    """A step that could not be planned yet may be about to take its results back."""
    wanted = {result_cache.folder(task.name, task) for task in tasks}
    successors = {task.group if task.is_shard else task.name: task for task in tasks}
    for kept in (kept for kept in result_cache if result_cache.folder(kept.name, kept.stamp) not in wanted):
        if now := successors.get(kept.name.rpartition("/")[0] if is_shard(kept.name) else kept.name):
            yield _difference(kept.stamp, now), kept
        elif is_done:
            yield _variant(kept.name, stage) or "other settings of sets that are not chosen", kept


def _unplanned(stage: Stage, tasks: list[Task]) -> Iterator[tuple[str, str, Stamp]]:
    planned, variants = {task.name for task in tasks}, {_variant(task.name, stage) for task in tasks}
    # A user may name one result as the input of another stage.
    given = [value.resolve() for value in vars(stage.settings).values() if isinstance(value, Path)]
    for name in (name for name in stage.stamps.names(stage.info.name) if name not in planned):
        stamp, variant = stage.stamps.find(stage.info.name, name), _variant(name, stage)
        if not stamp or any((stage.work.root / file).is_relative_to(path) for file in stamp.outputs for path in given):
            continue
        if stage.info.name in _WITH_VARIANTS and variant and variant not in variants:
            yield variant, name, stamp
        elif _is_of_a_former_set(name, stage):
            yield "sets that the corpus no longer has", name, stamp


def _planned(stage: Stage) -> tuple[list[Task], bool]:
    """As far as the first step that has work to do, and whether none has."""
    if waiting := stage.unfinished_upstream():
        raise UserError(f"what it needs is not known until {waiting[0].info} has run.")
    tasks: list[Task] = []
    with suppress(NotReady):
        for step in stage.plan():
            tasks += step.tasks
            if stage.stale_tasks(step):
                return tasks, False
        return tasks, True
    return tasks, False


def _variant(name: str, stage: Stage) -> str:
    """What a task's name has before its set, such as `layer9_cb8`. A quantizer's whole name is one."""
    if stage.info.name == "quantizer":
        return name
    first = name.partition("/")[0]
    return "" if first.startswith(stage.key("")) or stage.stamps.find("normalize", first) else first


def _is_of_a_former_set(name: str, stage: Stage) -> bool:
    key = name.rpartition(f"/{SHARDS}/")[0].rpartition("/")[2]
    is_a_set = key.startswith(stage.key("")) and stage.info.name not in ("download", "manifests")
    return is_a_set and not stage.stamps.find("manifests", f"{key}/manifests")


def _difference(stamp: Stamp, task: Task) -> str:
    changed = [name for name, value in stamp.settings.items() if show(value) != show(task.settings.get(name))]
    return ", ".join(f"{name} {show(stamp.settings[name]) or 'none'}" for name in changed) or "earlier cuts or models"


def remove_spare(run: Run, found: list[Spare], dry_run: bool) -> list[int]:
    """Gives the bytes that each frees. A file stays while a result that is kept has it or points into it."""
    going = {(spare.stage, name) for spare in found for name in spare.stamped}
    staying = [stamp for stage, name, stamp in all_results(run.stamps) if (stage, name) not in going]
    for stage in {spare.stage for spare in found}:
        names = (name for name in run.stamps.names(stage) if is_shard(name) and (stage, name) not in going)
        staying += filter(None, (run.stamps.find(stage, name) for name in names))
    held = {file for stamp in staying for file in (*stamp.outputs, *stamp.uses)}
    sizes, unused = [], {name for spare in found for name in spare.files} - held
    for spare in found:
        copies = (
            output.size for kept in spare.cached if not is_shard(kept.name) for output in kept.stamp.outputs.values()
        )
        sizes.append(sum(size for name, size in spare.files.items() if name not in held) + sum(copies))
        held |= spare.files.keys()
    if dry_run:
        return sizes

    # Archives go first, since what follows writes a little, and the disk may be full.
    for name in unused:
        if not may_be_edited(name):
            remove(run.work.root / name)
    for spare in found:
        for kept in (kept for kept in spare.cached if not is_shard(kept.name)):
            ResultCache(run.work, run.stamps, spare.stage).drop(kept.name, kept.stamp)
    for spare in found:
        cleanup = Cleanup(run.work, run.stamps, spare.stage)
        cleanup.retire((kept.name, kept.stamp) for kept in spare.cached if is_shard(kept.name))
        cleanup.discard(list(spare.stamped))
        for kept in spare.cached:
            cleanup.result_cache.drop(kept.name, kept.stamp)
    for stage in run.stamps.stages():
        Cleanup(run.work, run.stamps, stage).sweep()
    for folder in sorted({os.path.dirname(name) for spare in found for name in spare.files}, reverse=True):
        with suppress(OSError):
            os.removedirs(run.work.root / folder)
    return sizes
