"""A run's folder belongs to its settings, which nothing may change."""

import itertools
from pathlib import Path
from typing import Any

import msgspec

from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.settings.common import Settings
from khumbu.settings.values import show
from khumbu.training.folder import Record, RunFolder, read_record


def seed_of_run(given: Settings) -> dict[str, int]:
    return {"seed": given.seed if given.training_seed is None else given.training_seed}


def write_record(job: Job, folder: RunFolder, model: dict[str, Any]) -> None:
    job.output(folder.record).write_bytes(
        msgspec.json.format(msgspec.json.encode(Record(settings=job.settings, model=model)))
    )


def differences(folder: RunFolder, settings: dict[str, Any]) -> list[str]:
    """From the settings that its weights were trained with."""
    if not (record := read_record(folder)) or not folder.has_weights:
        return []
    pairs = ((name, show(record.settings.get(name)), show(settings.get(name))) for name in record.settings | settings)
    return [f"{name} {old or 'none'} -> {new or 'none'}" for name, old, new in pairs if old != new]


def require_same_settings(folder: RunFolder, settings: dict[str, Any]) -> None:
    if changes := differences(folder, settings):
        raise UserError(
            f"{folder.root} was trained with other settings ({', '.join(changes)}). "
            'Give another --tag, or --tag "" to name each run after its settings.'
        )


def record_to_keep(job: Job, folder: RunFolder) -> Record | None:
    """That of a run to go on with. Under --force, an earlier run moves to the first free numbered name."""
    if not folder.has_weights:
        return None
    if not job.context.force and (record := read_record(folder)):
        require_same_settings(folder, job.settings)
        return record
    aside = next(path for n in itertools.count(1) if not (path := Path(f"{folder.root}.{n}")).exists())
    folder.root.rename(aside)
    print(f"{job.task.stage}: the earlier run is now {aside}", flush=True)
    return None
