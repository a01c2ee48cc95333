"""The start of run.sh: check everything, then say which stages have work to do.

Stages that are done are reported here and never started, which keeps an idle rerun quick.
"""

from collections.abc import Mapping
from typing import Any

from khumbu.cli import display, preflight
from khumbu.cli.idle_options import notice_idle_options
from khumbu.cli.preflight import recheck
from khumbu.corpora.steps.reader import corpus_of
from khumbu.engine.recovery import recover_from_dead_runs
from khumbu.engine.run import Run
from khumbu.engine.runner import lines_if_done
from khumbu.engine.stage import Stage
from khumbu.errors import UserError
from khumbu.models.records import record_folders
from khumbu.recipe.running import chosen_stages, leading_number, make_stage, stage_as_run, start_run
from khumbu.report.freshness import is_current


def stages_to_start(command_line: Mapping[str, Any]) -> list[str]:
    """Each as its number, or for an added one, as NUMBER:NAME with the number of the one that it follows."""
    run = start_run(command_line)
    notice_idle_options(run, command_line, chosen_stages(run))
    infos = (run.recipe.stages[name].info for name in _with_work_or_later(run))
    words = [f"{leading_number(run, info.name)}{f':{info.name}' if info.number is None else ''}" for info in infos]
    if not run.options.report or run.options.status or run.options.dry_run:
        return words
    if words or not is_current(run):
        return [*words, "report"]
    display.print_ending(run, with_next=True)
    return []


def _with_work_or_later(run: Run) -> list[str]:
    options, chosen = run.options, chosen_stages(run)
    display.print_heading(run)
    if not (options.status or options.dry_run):
        recover_from_dead_runs(run.work)
    stages = {name: make_stage(run, name) for name in chosen}
    recheck(run, list(stages.values()))
    if run.recipe.self_sufficient or run.settings.fbank_dir:  # with that, the earlier stages only read
        stages = _with_missing_inputs(run, stages)
    for stage in stages.values() if options.dry_run or not options.status else ():
        preflight.require_inputs(stage, planned=frozenset(stages))
    forced = chosen if options.force and (options.dry_run or not options.status) else []
    if options.status or options.dry_run:
        _print_states(run, stages, forced)
        return []

    pending = [stages[name] for name in _with_work(stages, forced)]
    ready, notices = preflight.prepare(pending, run.recipe.self_sufficient)
    run.configuration.remember()
    corpus_of(run).remember()  # now that there is a work directory
    corpus_of(run).hand_over()
    record_folders(run.work)
    display.print_settings(run, list(stages.values()), notices)

    run.forget()  # preparing may have fetched a model or settled a choice
    stages = {name: stage for name, stage in stages.items() if stage in ready or stage not in pending}
    working = _with_work(stages, forced)
    # A stage that is done, but follows one that is not, is left to report in its turn.
    for place, (name, stage) in enumerate(stages.items()):
        if name in working:
            return list(stages)[place:]
        print(*lines_if_done(stage), sep="\n")
    return []


def _print_states(run: Run, stages: dict[str, Stage], forced: list[str]) -> None:
    working = _with_work(stages, forced)
    display.print_settings(run, list(stages.values()), in_full=run.options.status)
    for name, stage in stages.items():
        after = [other for other in stage.upstream(optional=True) if other.info.name in working]
        display.print_state(stage, after or stage.unfinished_upstream(), name in forced, run.options.dry_run)
    has_run = [name for name in run.stamps.stages() if run.options.status and any(run.stamps.names(name))]
    for name in (name for name in run.recipe.stages if name in has_run and name not in stages):
        try:
            stage = stage_as_run(run, name)
            display.print_state(stage, stage.unfinished_upstream(), forced=False, dry_run=False)
        except UserError as why:
            print(f"{run.recipe.stages[name].info}: cannot be checked: {why}")
    for name in (name for name in has_run if name not in run.recipe.stages):
        print(f"stage {name}: not in the recipe now; its results are kept")
    if run.options.dry_run:
        from khumbu.cli.estimates import print_estimates

        print_estimates(run, working)


def _with_missing_inputs(run: Run, stages: dict[str, Stage]) -> dict[str, Stage]:
    found, skipped = dict(stages), set(run.options.skip_stages)
    while missing := {
        other.info.name
        for stage in found.values()
        for other in stage.unfinished_upstream()
        if other.info.name not in found and not {other.info.name, other.info.number} & skipped
    }:
        found |= {name: make_stage(run, name) for name in missing}
    found = {name: found[name] for name in sorted(found, key=run.place)}
    if added := [stage.info.word for name, stage in found.items() if name not in stages]:
        print(f"this recipe first runs the earlier stages that are missing: {' '.join(added)}")
    return found


def _with_work(stages: dict[str, Stage], forced: list[str]) -> list[str]:
    working: list[str] = []
    for name, stage in stages.items():
        follows = any(other.info.name in working for other in stage.upstream(optional=True))
        if name in forced or follows or not stage.is_current():
            working.append(name)
    return working
