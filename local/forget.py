#!/usr/bin/env python3
"""Remove a speaker, a recording or some utterances from every result, log and table of the work directory.

It lists what it would remove, and with --yes removes it. It never touches the corpus's own files; while they stay,
later runs leave that audio out. If it is killed, run it again to finish.
"""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from khumbu import option
from khumbu.cli import preflight
from khumbu.cli.main import run_tool
from khumbu.cli.one_stage import bring_report_up_to_date
from khumbu.cuts.exclusion import listed_ids
from khumbu.engine.lease import remove
from khumbu.engine.locks import stage_lock
from khumbu.engine.recovery import recover_from_dead_runs
from khumbu.engine.run import Run
from khumbu.engine.runner import StageRunner
from khumbu.errors import UserError
from khumbu.files import DOWNLOADS, WITHDRAWN
from khumbu.maintenance.traces import purge, remove_lexicons, search
from khumbu.maintenance.withdrawing import Request, Withdrawal, begin, withdrawal_for
from khumbu.recipe.configuring import configure, locate
from khumbu.recipe.decorators import tool
from khumbu.recipe.running import stage_as_run, start_run
from khumbu.settings.files import settings_file

_UNFINISHED = "state/forgetting.json"
_SHOWN = 10
# What is fitted to the corpus, and how to fit it again.
_FITTED = {
    "data/lang_bpe_*/bpe.model": "--stage 6 --stop-stage 6 --force",
    "exp/codec/*.npz": "--stage 5 --stop-stage 5 --force",
    "exp/vq/*/*.pt": "--stage 7 --stop-stage 9 --force",
    "exp/kmeans/*.npz": "--stage 10 --stop-stage 10 --force",
    "exp/adapt/*/run.json": "delete its folder; the stage adapt trains on the data as it is",
    "exp/asr/*/run.json": "delete its folder, and run --stage 11",
    "exp/pretrain/*/run.json": "delete its folder, and run --stage 14",
    "exp/*/fitted": "run its step with --force",
}


@tool("work_dir", "recipe", "nj")
def forget(
    command_line: Mapping[str, Any],
    speaker: str | None = option(None, "forget all that this speaker says"),
    recording: str | None = option(None, "forget the recording of this id"),
    ids: Path | None = option(None, "forget the utterances that this file lists, one to a line"),
    yes: bool = option(False, "remove it, instead of only listing it"),
) -> None:
    if not settings_file(root := locate(command_line).work_dir).exists():
        raise UserError(f"{root} holds no results to forget. Is --work-dir right?")
    if was_unfinished := (root / _UNFINISHED).exists():
        print("forget: finishing what an earlier call began")
        _finish(command_line, Withdrawal.read(root / _UNFINISHED))
    if not (speaker or recording or ids):
        if was_unfinished:
            return
        raise UserError("say what to forget, with --speaker, --recording or --ids.")
    run = start_run({**command_line, "status": True})
    if run.parts:
        raise UserError("this corpus is combined. Forget in the part; then run this one again, and local/clean.py.")
    withdrawal = withdrawal_for(run, Request(speaker, recording, set(listed_ids(ids)[0] if ids else ())))
    if not withdrawal.traces.ids:
        if was_unfinished:
            return
        raise UserError(f"{root} has no such utterances. Names and ids are those of data/manifests/.")
    begun = [stage for name in run.recipe.stages if any(run.stamps.names(name)) and (stage := stage_as_run(run, name))]
    withdrawal.stages = [stage.info.name for stage in begun if stage.is_current() or stage.info.number in (0, 1)]
    print(f"forget: {withdrawal.amount} {'are' if yes else 'would be'} removed: {_some(sorted(withdrawal.traces.ids))}")
    print(f"forget: these stages write their results again without them: {' '.join(withdrawal.stages)}")
    if stale := [stage.info.name for stage in begun if stage.info.name not in withdrawal.stages]:
        print(f"forget: these are out of date, and so lose whole shards and manifests: {' '.join(stale)}")
    if not yes:
        print(*_what_stays(run, withdrawal), "forget: nothing was removed; --yes removes it", sep="\n")
        return
    with _all_locks(run):
        withdrawal.write(root / _UNFINISHED)
    _finish(command_line, withdrawal)


@contextmanager
def _all_locks(run: Run) -> Iterator[None]:
    recover_from_dead_runs(run.work)
    with ExitStack() as stack:
        for info in run.all_stages():
            stack.enter_context(stage_lock(run.work, info, holder=info))
        yield


def _finish(command_line: Mapping[str, Any], withdrawal: Withdrawal) -> None:
    with _all_locks(run := Run(configure(command_line))):
        begin(run, withdrawal)
        for path in (run.work.report, run.work.report_players):
            remove(path)
    current = _run_again(command_line, withdrawal.stages)
    with _all_locks(run := start_run(command_line)):
        purge(run, withdrawal.traces, current)
        remove_lexicons(run, withdrawal.words)
    # A result that rests on no cut, such as a student's text, is redone only now that it is marked.
    _run_again(command_line, withdrawal.stages)
    bring_report_up_to_date({"work_dir": run.work.root})
    unfinished = run.work.root / _UNFINISHED
    count, left = search(run.work.root, withdrawal.traces, [unfinished, DOWNLOADS(run.work)])
    print(f"forget: removed {withdrawal.amount}, and searched all {count:,} files for their ids and texts")
    print(f"forget: still mentioned in: {_some(list(map(run.work.relative, left))) or 'none'}")
    print(*_what_stays(run, withdrawal), sep="\n")
    unfinished.unlink()


def _run_again(command_line: Mapping[str, Any], names: list[str]) -> set[tuple[str, str]]:
    """Gives the tasks of those stages."""
    current = set[tuple[str, str]]()
    for name in (name for name in start_run(command_line).recipe.stages if name in names):
        run = start_run(command_line)
        if not (stage := stage_as_run(run, name)).is_current():
            preflight.prepare([stage], may_leave_out=False)
            StageRunner(stage).run(partial(preflight.require_inputs, stage))
        current |= {(task.stage, task.name) for step in stage.plan() for task in step.tasks}
    return current


def _what_stays(run: Run, withdrawal: Withdrawal) -> Iterator[str]:
    root = run.work.root
    if withdrawal.files:
        yield f"forget: the corpus's own files are not touched; {WITHDRAWN.template} keeps them out of later runs:"
        yield from (f"  {each}" for each in dict.fromkeys(withdrawal.files))
    if withdrawal.shared_files:
        yield "forget: these recordings have other speech too. They stay, and so do their copies in data/audio,"
        yield "  and what stage 1's models have stored of them, apart from the words:"
        yield from (f"  {each}" for each in dict.fromkeys(withdrawal.shared_files))
    if fitted := [(path, how) for pattern, how in _FITTED.items() for path in sorted(root.glob(pattern))]:
        yield "forget: these may have been fitted on that audio. To fit one again:"
        yield from (
            f"  {run.work.relative(path.parent if path.name == 'run.json' else path)}: {how}" for path, how in fitted
        )
    for other in sorted(path.parent for path in root.parent.glob(f"*/{settings_file(root).name}")):
        with suppress(UserError, OSError):
            if root in (
                Path(each).resolve() for each in shlex.split(configure({"work_dir": other}).settings.parts or "")
            ):
                yield f"forget: {other} is combined from this corpus. Run it again, and then local/clean.py on it"


def _some(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN:,} more" if names[_SHOWN:] else "")


if __name__ == "__main__":
    run_tool(forget)
