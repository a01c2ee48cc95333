"""Putting an end to what a run left behind: its workers' rights, its jobs on a grid, and its unfinished files."""

from contextlib import suppress

from khumbu.engine.cleanup import Cleanup
from khumbu.engine.info import StageInfo
from khumbu.engine.lease import Lease, remove
from khumbu.engine.locks import stage_lock
from khumbu.engine.stamps import Stamps
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError


def recover_from_dead_runs(state: WorkDir) -> None:
    """In every stage, since a dead run's jobs may be reading what this run is about to change."""
    for info in (StageInfo(path.name) for path in sorted(state.jobs("").glob("[!.]*"))):
        with suppress(UserError), stage_lock(state, info, holder=info, patience=0):  # if not, its run lives
            take_over(state, info.name)
            Cleanup(state, Stamps(state), info.name).sweep()
            remove_unfinished(state, info.name)


def take_over(state: WorkDir, stage: str) -> None:
    """Needs the stage's lock. From now until `remove_unfinished`, the jobs folder marks a run as unfinished."""
    if state.jobs(stage).exists():
        _revoke_leases(state, stage)
        if state.queue(stage).is_dir():
            from khumbu.engine.executors.strays import cancel_jobs_under

            for line in cancel_jobs_under(state.queue(stage)):
                print(f"{stage}: of a run that died, {line}", flush=True)
        for draft in state.retired(stage).parent.glob(f".{stage}.*.tmp"):
            remove(draft)
        for leftover in state.jobs(stage).iterdir():
            remove(leftover)
    state.activity(stage).unlink(missing_ok=True)
    state.jobs(stage).mkdir(parents=True, exist_ok=True)


def remove_unfinished(state: WorkDir, stage: str) -> None:
    """Needs the stage's lock."""
    _revoke_leases(state, stage)
    for leftover in (*state.queue(stage).glob(".*.tmp"), *state.queue(stage).glob("sync/*"), state.jobs(stage)):
        remove(leftover)


def _revoke_leases(state: WorkDir, stage: str) -> None:
    for lease in Lease.outstanding(state, stage):
        lease.revoke()
