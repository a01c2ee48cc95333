"""What a run is doing now, or was doing when it ended, for --status in another terminal."""

import contextlib

import msgspec

from khumbu.engine.locks import is_being_written
from khumbu.engine.work_dir import WorkDir

FORMAT_VERSION = 1
_SHOWN = 8


class Entry(msgspec.Struct, array_like=True):
    task: str
    text: str


class Activity(msgspec.Struct, kw_only=True):
    """Of one step. It is only ever shown: the stamps alone say what is done."""

    format: int = FORMAT_VERSION
    unit: str
    total: int
    done: int
    running: list[Entry]
    failed: list[Entry]  # those that wait for another try too


def write_activity(state: WorkDir, stage: str, activity: Activity) -> None:
    draft = state.jobs(stage) / "activity.tmp"
    with contextlib.suppress(OSError):  # a full disk is for the work itself to report
        state.activity(stage).parent.mkdir(exist_ok=True)
        draft.write_bytes(msgspec.json.encode(activity))
        draft.replace(state.activity(stage))


def describe_activity(state: WorkDir, stage: str) -> list[str]:
    try:
        activity = msgspec.json.decode(state.activity(stage).read_bytes(), type=Activity)
    except (OSError, msgspec.DecodeError):
        return []
    if activity.format != FORMAT_VERSION:
        return []
    live = is_being_written(state, stage)
    running, failed = activity.running if live else [], activity.failed
    waiting = activity.total - activity.done - len(running) - len(failed)
    counts = f"{activity.done:,} done, {len(running):,} running, {len(failed):,} failed, {waiting:,} waiting"
    lines = [f"{'now' if live else 'when the last run ended'}, of {activity.total:,} {activity.unit}: {counts}"]
    for heading, entries in (("running", running), ("failed", failed)):
        lines += [f"{heading}: {entry.task}: {entry.text}" for entry in entries[:_SHOWN]]
        lines += [f"{heading}: {len(entries) - _SHOWN:,} more"] if len(entries) > _SHOWN else []
    return lines
