"""Running one stage and then the report: what each script in local/ does, under run.sh or alone."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from khumbu.cli import display, preflight
from khumbu.cli.idle_options import notice_idle_options
from khumbu.cli.preflight import recheck
from khumbu.engine.recovery import recover_from_dead_runs
from khumbu.engine.run import Run
from khumbu.engine.runner import StageRunner, lines_if_done
from khumbu.engine.stamps import NotReady
from khumbu.errors import UserError, did_you_mean
from khumbu.extras import require_modules
from khumbu.recipe.arranging import asked_for_by
from khumbu.recipe.configuring import PER_RUN, configure
from khumbu.recipe.running import chosen_stages, make_stage, start_run
from khumbu.report.freshness import is_current, state_of
from khumbu.settings.files import settings_file


def bring_report_up_to_date(command_line: Mapping[str, Any], ends_a_run: bool = False) -> None:
    """It is of the whole work directory, whichever stages and sets this run worked on."""
    run = Run(configure(command_line))
    if not settings_file(run.work.root).exists():
        raise UserError(f"{run.work.root} holds no results to report on. Is --work-dir right?")
    if not is_current(run):
        from khumbu.report.page import write_page
        from khumbu.report.stages import look_at, with_recount

        before, run = state_of(run), start_run({"work_dir": run.work.root})
        begun = (
            name
            for name in run.recipe.stages
            if run.work.stamps(name).exists() or run.work.failure(name).exists() or run.work.activity(name).exists()
        )
        write_page(run, with_recount([look_at(partial(make_stage, run, name), run.sets) for name in begun]), before)
    display.print_ending(run, with_next=ends_a_run)


def run_one_stage(name: str, command_line: Mapping[str, Any], under_run_sh: bool) -> None:
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise UserError("khumbu starts torchrun itself; give it --world-size and --num-nodes.")
    run = start_run(command_line)
    if name in run.recipe.declared.keys() - run.recipe.stages.keys():
        raise UserError(f"the stage {name} has nothing to do without {asked_for_by(name, run.recipe.declared)}.")
    if name not in run.recipe.stages:
        raise UserError(f"first name a stage; this recipe has no {name!r}.{did_you_mean(name, run.recipe.stages)}")
    options, stage = run.options, make_stage(run, name)
    # run.sh may add earlier stages that are missing; --force is not meant for those.
    force = options.force and (not under_run_sh or name in chosen_stages(run))
    if not under_run_sh:
        for key in command_line.keys() & {"stage", "stop_stage", "skip_stages"}:
            raise UserError(f"{PER_RUN[key].flag} belongs to run.sh; this script runs {stage.info} alone.")
        notice_idle_options(run, command_line, [name])
        display.print_heading(run)
        if not (options.status or options.dry_run):
            recover_from_dead_runs(run.work)
        recheck(run, [stage])
        if options.status or options.dry_run:
            display.print_state(stage, stage.unfinished_upstream(), force, options.dry_run)
            if options.dry_run and (force or not stage.is_current()):
                from khumbu.cli.estimates import print_estimates

                print_estimates(run, [name])
            return

    preflight.require_inputs(stage)
    idle = not force and stage.verdict().done
    if not under_run_sh:
        _, notices = preflight.prepare([] if idle else [stage], may_leave_out=False)
        run.configuration.remember()
        display.print_settings(run, [stage], notices)
    if idle:
        print(*lines_if_done(stage), sep="\n")
    else:
        require_modules(stage.packages())  # only now may the corpus have shown its languages
        try:
            StageRunner(stage, force).run(check_inputs=lambda: preflight.require_inputs(stage))
        except NotReady as waiting:
            raise UserError(f"{stage.info} cannot go on: {waiting}") from None
        finally:
            if (
                isinstance(sys.exception(), UserError) and options.report and not under_run_sh
            ):  # the report shows the failure
                with suppress(UserError, OSError):
                    bring_report_up_to_date({"work_dir": run.work.root})
    if options.report and not under_run_sh:
        bring_report_up_to_date({"work_dir": run.work.root})
