"""Putting an end to what a run left behind: its workers' rights, its jobs on a grid, and its unfinished files."""

from contextlib import suppress

from khumbu.engine.cleanup import Cleanup
from khumbu.engine.lease import Lease, remove
from khumbu.engine.locks import stage_lock
from khumbu.engine.stamps import Stamps
from khumbu.errors import UserError
from khumbu.paths import StateDir
from khumbu.settings.stages import STAMPED


def recover_from_dead_runs(state: StateDir) -> None:
    """In every stage, since a dead run's jobs may be reading what this run is about to change."""
    for name, info in STAMPED.items():
        if state.jobs(name).exists():
            with suppress(UserError), stage_lock(state, info, holder=info, patience=0):  # if not, its run lives
                take_over(state, name)
                Cleanup(state, Stamps(state), name).sweep()
                remove_unfinished(state, name)


def take_over(state: StateDir, stage: str) -> None:
    """Needs the stage's lock. From now until `remove_unfinished`, the jobs folder marks a run as unfinished."""
    if state.jobs(stage).exists():
        _revoke_leases(state, stage)
        if state.queue(stage).is_dir():
            from khumbu.executors.strays import cancel_jobs_under

            for line in cancel_jobs_under(state.queue(stage)):
                print(f"{stage}: of a run that died, {line}", flush=True)
        for draft in state.retired(stage).parent.glob(f".{stage}.*.tmp"):
            remove(draft)
        for leftover in state.jobs(stage).iterdir():
            remove(leftover)
    state.activity(stage).unlink(missing_ok=True)
    state.jobs(stage).mkdir(parents=True, exist_ok=True)


def remove_unfinished(state: StateDir, stage: str) -> None:
    """Needs the stage's lock."""
    _revoke_leases(state, stage)
    for leftover in (*state.queue(stage).glob(".*.tmp"), *state.queue(stage).glob("sync/*"), state.jobs(stage)):
        remove(leftover)


def _revoke_leases(state: StateDir, stage: str) -> None:
    for lease in Lease.outstanding(state, stage):
        lease.revoke()
