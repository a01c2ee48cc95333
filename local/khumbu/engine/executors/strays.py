"""Finding jobs by their scripts, which tells this work directory's jobs from all others, whoever submitted them."""

import os
from pathlib import Path

from khumbu.engine.launchers.grid_engine import GridEngine
from khumbu.engine.launchers.scheduler import Refused, Scheduler
from khumbu.engine.launchers.slurm import Slurm


def scheduler_of(script: Path) -> Scheduler | None:
    try:
        text = script.read_bytes()
    except OSError:
        return None
    return next((kind() for kind in (Slurm, GridEngine) if kind.index_variable.encode() in text), None)


def jobs_running(scheduler: Scheduler, scripts: list[Path]) -> list[str]:
    ours = tuple(f"{script} " for script in scripts)  # Slurm adds the arguments
    return [job for job, script in scheduler.scripts().items() if f"{os.path.normpath(script)} ".startswith(ours)]


def cancel_jobs_running(scripts: list[Path]) -> list[str]:
    """Gives a line for each scheduler that had any."""
    lines = []
    for scheduler in {found.title: found for found in map(scheduler_of, scripts) if found}.values():
        try:
            if jobs := jobs_running(scheduler, scripts):
                scheduler.cancel(jobs)
                lines.append(f"cancelled {scheduler.title} job {', '.join(jobs)}")
        except Refused as refusal:
            lines.append(f"any jobs on {scheduler.title} are left to end by themselves, and write nothing: {refusal}")
    return lines


def cancel_jobs_under(queue: Path) -> list[str]:
    return cancel_jobs_running(sorted(queue.glob("*.sh")))
