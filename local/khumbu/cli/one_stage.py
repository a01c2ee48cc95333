"""Running one stage: what each script in local/ does, under run.sh or alone."""

import os
from collections.abc import Mapping
from typing import Any

from khumbu.cli import display, preflight
from khumbu.cli.make_report import make_report
from khumbu.cli.pipeline import chosen_stages, make_stage, start_run
from khumbu.cli.recheck import recheck, run_stage
from khumbu.engine.recovery import recover_from_dead_runs
from khumbu.engine.runner import summary
from khumbu.engine.stamps import NotReady
from khumbu.errors import UserError
from khumbu.settings.schema import OPTIONS
from khumbu.settings.stages import AUDIT, StageInfo


def run_one_stage(info: StageInfo, command_line: Mapping[str, Any], under_run_sh: bool) -> None:
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise UserError("khumbu starts torchrun itself; give it --world-size and --num-nodes.")
    if info == AUDIT and "teacher" in command_line:  # it is not meant for stages 7 to 9
        command_line = {"audit_teacher" if name == "teacher" else name: value for name, value in command_line.items()}
    run = start_run(command_line)
    options = run.options
    stage = make_stage(run, info.number)
    # run.sh may add earlier stages that are missing; --force is not meant for those.
    force = options.force and (not under_run_sh or info.number in chosen_stages(run))
    if not under_run_sh:
        for name in command_line.keys() & {"stage", "stop_stage", "skip_stages"}:
            raise UserError(f"{OPTIONS[name].flag} belongs to run.sh; this script runs {info} alone.")
        display.print_heading(run)
        if not (options.status or options.dry_run):
            recover_from_dead_runs(run.work)
        recheck(run, [stage])
        if options.status or options.dry_run:
            display.print_state(stage, stage.unfinished_upstream(), force, options.dry_run)
            return

    preflight.require_inputs(stage)
    idle = not force and stage.verdict().done
    if not under_run_sh:
        _, notices = preflight.prepare([] if idle else [stage], may_leave_out=False)
        run.configuration.remember()
        display.print_settings(run, [stage])
        for notice in notices:
            print(notice)
    if idle:
        print(*stage.findings(), summary(stage, stage.verdict(), "up to date"), sep="\n")
    else:
        try:
            run_stage(stage, force)
        except NotReady as waiting:
            raise UserError(f"{info} cannot go on: {waiting}") from None
    if options.report and not under_run_sh:
        make_report({"work_dir": run.work.root})
