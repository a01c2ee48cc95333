"""The start of run.sh: check everything, then say which stages have work to do.

Stages that are done are reported here and never started, which keeps an idle rerun quick.
"""

from collections.abc import Mapping
from typing import Any

from khumbu.audit.stage import audited_sets
from khumbu.cli import display, preflight
from khumbu.cli.pipeline import chosen_stages, make_stage, start_run
from khumbu.cli.recheck import recheck
from khumbu.corpora.registry import corpus_of
from khumbu.engine.recovery import recover_from_dead_runs
from khumbu.engine.runner import summary
from khumbu.engine.stage import Run, Stage
from khumbu.errors import UserError
from khumbu.models.store import record_folders
from khumbu.report.freshness import is_current
from khumbu.settings.stages import AUDIT, STAMPED, StageInfo


def plan_run(command_line: Mapping[str, Any]) -> list[str]:
    run = start_run(command_line)
    numbers, options = list(map(str, _stages_to_start(run))), run.options
    if not options.report or options.status or options.dry_run:
        return numbers
    if numbers or not is_current(run.work):
        return [*numbers, "report"]
    print(f"report: {run.work.report}")
    return []


def _stages_to_start(run: Run) -> list[int]:
    options, self_sufficient = run.options, run.configuration.recipe.self_sufficient
    chosen = chosen_stages(run)
    display.print_heading(run)
    if not (options.status or options.dry_run):
        recover_from_dead_runs(run.work)
    stages = {number: make_stage(run, number) for number in chosen}
    recheck(run, list(stages.values()))
    if self_sufficient or run.settings.fbank_dir:  # with that, the earlier stages only read
        stages = _with_missing_inputs(run, stages)

    if options.status or options.dry_run:
        if options.dry_run:
            _require_inputs(stages)
        working = _with_work(stages, chosen if options.force and options.dry_run else [])
        display.print_settings(run, list(stages.values()))
        for number, stage in stages.items():
            after = [other for other in stage.upstream(optional=True) if other.info.number in working]
            after = after or stage.unfinished_upstream()
            display.print_state(stage, after, options.force and number in chosen, options.dry_run)
        for info in STAMPED.values() if options.status else ():
            if info.number not in stages and any(run.stamps.names(info.name)):
                _print_state_beyond(run, info)
        return []

    _require_inputs(stages)
    forced = chosen if options.force else []
    pending = [stages[number] for number in _with_work(stages, forced)]
    ready, notices = preflight.prepare(pending, self_sufficient)
    left_out = {stage.info.number for stage in pending if stage not in ready}
    run.configuration.remember()
    corpus_of(run).remember()  # now that there is a work directory
    record_folders(run.work)
    display.print_settings(run, list(stages.values()))
    for notice in notices:
        print(notice)

    run.forget()  # preparing may have fetched a model or settled a choice
    stages = {number: stage for number, stage in stages.items() if number not in left_out}
    working = _with_work(stages, forced)
    # A stage that is done, but follows one that is not, is left to report in its turn.
    for number, stage in stages.items():
        if working and number >= working[0]:
            return [number for number in stages if number >= working[0]]
        for line in (*stage.findings(), summary(stage, stage.verdict(), "up to date")):
            print(line)
    return []


def _print_state_beyond(run: Run, info: StageInfo) -> None:
    """Of a stage that has run, though this command does not ask for it."""
    try:
        stage = make_stage(run, info.number, audited_sets(run) if info == AUDIT else None)
        display.print_state(stage, stage.unfinished_upstream(), forced=False, dry_run=False)
    except UserError as why:
        print(f"{info}: cannot be checked: {why}")


def _with_missing_inputs(run: Run, stages: dict[int, Stage]) -> dict[int, Stage]:
    found = dict(stages)
    while missing := {other.info.number for stage in found.values() for other in stage.unfinished_upstream()} - {
        *found,
        *run.options.skip_stages,
    }:
        found |= {number: make_stage(run, number) for number in missing}
    if added := sorted(found.keys() - stages.keys()):
        print(f"this recipe first runs the earlier stages that are missing: {' '.join(map(str, added))}")
    return dict(sorted(found.items()))


def _require_inputs(stages: dict[int, Stage]) -> None:
    for stage in stages.values():
        preflight.require_inputs(stage, planned=frozenset(stages))


def _with_work(stages: dict[int, Stage], forced: list[int]) -> list[int]:
    working: list[int] = []
    for number, stage in stages.items():
        follows = any(other.info.number in working for other in stage.upstream(optional=True))
        if number in forced or follows or not stage.is_current():
            working.append(number)
    return working
