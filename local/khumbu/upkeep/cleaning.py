"""Finding and removing the results of other settings. Trained models, and sets that are not chosen, always stay."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from khumbu.engine.cleanup import Cleanup, all_results
from khumbu.engine.shelf import Shelf, Shelved
from khumbu.engine.stage import Run, Stage
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import SHARDS, Task, is_shard
from khumbu.errors import UserError
from khumbu.settings.stages import STAMPED
from khumbu.settings.values import show

# These keep the stamps and files of each teacher, layer or count of codebooks side by side.
_WITH_VARIANTS = ("codec", "teacher", "quantizer", "codebooks")


@dataclass
class Spare:
    stage: str
    description: str
    shelved: list[Shelved] = field(default_factory=list)
    stamped: dict[str, Stamp] = field(default_factory=dict)

    @property
    def files(self) -> dict[str, int]:
        """In place, and so maybe in use."""
        stamps = *self.stamped.values(), *(kept.stamp for kept in self.shelved if is_shard(kept.name))
        return {name: output.size for stamp in stamps for name, output in stamp.outputs.items()}


def spare_results(stage: Stage) -> list[Spare]:
    """Raises UserError where the stage cannot say what it needs."""
    name, shelf = stage.info.name, Shelf(stage.work, stage.stamps, stage.info.name)
    former = [other for other in stage.stamps.names(name) if _is_of_a_former_set(other, stage)]
    if not (name in _WITH_VARIANTS or former or any(shelf)):
        return []
    tasks, is_done = _planned(stage)
    wanted, groups = (
        {shelf.folder(task.name, task) for task in tasks},
        {t.group: t for t in tasks if t.is_shard},
    )
    by_name = {task.name: task for task in tasks}
    found: dict[str, Spare] = {}
    for kept in shelf:
        now = by_name.get(kept.name) or groups.get(kept.name.rpartition("/")[0])
        if shelf.folder(kept.name, kept.stamp) not in wanted and (now or is_done):
            description = (
                _difference(kept.stamp, now) if now else _variant(kept.name, stage) or "sets that are not chosen"
            )
            found.setdefault(description, Spare(name, description)).shelved.append(kept)
    variants, given = {_variant(task.name, stage) for task in tasks}, _given_paths(stage.run)
    for other in stage.stamps.names(name) if is_done else ():
        variant, stamp = _variant(other, stage), stage.stamps.find(name, other)
        is_spare = _is_of_a_former_set(other, stage) or (name in _WITH_VARIANTS and variant and variant not in variants)
        if (
            stamp
            and is_spare
            and not any((stage.work.root / f).is_relative_to(p) for f in stamp.outputs for p in given)
        ):
            description = variant if variant and variant not in variants else "sets that the corpus no longer has"
            found.setdefault(description, Spare(name, description)).stamped[other] = stamp
    return list(found.values())


def _planned(stage: Stage) -> tuple[list[Task], bool]:
    """As far as the first step that has work to do, and whether none has."""
    if waiting := stage.unfinished_upstream():
        raise UserError(f"what it needs is not known until {waiting[0].info} has run.")
    tasks: list[Task] = []
    with suppress(NotReady):
        for step in stage.steps():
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


def _given_paths(run: Run) -> list[Path]:
    """A user may name one result as the input of another stage."""
    return [value.resolve() for value in vars(run.settings).values() if isinstance(value, Path)]


def remove_spare(run: Run, found: list[Spare], dry_run: bool) -> list[int]:
    """Gives the bytes that each frees. A file stays while a result that is kept has it or points into it."""
    going = {(spare.stage, name) for spare in found for name in spare.stamped}
    staying = [stamp for stage, name, stamp in all_results(run.stamps) if (stage, name) not in going]
    for stage in {spare.stage for spare in found}:
        names = (name for name in run.stamps.names(stage) if is_shard(name) and (stage, name) not in going)
        staying += filter(None, (run.stamps.find(stage, name) for name in names))
    held = {file for stamp in staying for file in (*stamp.outputs, *stamp.uses)}
    sizes = []
    for spare in found:
        copies = (
            output.size for kept in spare.shelved if not is_shard(kept.name) for output in kept.stamp.outputs.values()
        )
        sizes.append(sum(size for name, size in spare.files.items() if name not in held) + sum(copies))
        held |= spare.files.keys()
    if dry_run:
        return sizes
    for spare in found:
        cleanup = Cleanup(run.work, run.stamps, spare.stage)
        cleanup.retire((kept.name, kept.stamp) for kept in spare.shelved if is_shard(kept.name))
        cleanup.discard(list(spare.stamped))
        for kept in spare.shelved:
            cleanup.shelf.drop(kept.name, kept.stamp)
    for stage in STAMPED:
        Cleanup(run.work, run.stamps, stage).sweep()
    for folder in sorted({os.path.dirname(name) for spare in found for name in spare.files}, reverse=True):
        with suppress(OSError):
            os.removedirs(run.work.root / folder)
    return sizes
