"""Running one stage: what each script in local/ does, under run.sh or alone."""

import os
from collections.abc import Mapping
from typing import Any

from khumbu.cli import display, preflight
from khumbu.cli.pipeline import chosen_stages, make_stage, start_run
from khumbu.engine.recovery import recover_from_dead_runs
from khumbu.engine.runner import StageRunner, summary
from khumbu.errors import UserError
from khumbu.executors.base import Workplace
from khumbu.executors.choice import ChosenExecutor
from khumbu.settings.schema import OPTIONS
from khumbu.settings.stages import StageInfo


def run_one_stage(info: StageInfo, command_line: Mapping[str, Any], under_run_sh: bool) -> None:
    if "TORCHELASTIC_RUN_ID" in os.environ:
        raise UserError("khumbu starts torchrun itself; give it --world-size and --num-nodes.")
    run = start_run(command_line)
    options = run.options
    stage = make_stage(run, info.number)
    # run.sh may add earlier stages that are missing; --force is not meant for those.
    force = options.force and (not under_run_sh or info.number in chosen_stages(run))
    if not under_run_sh:
        for name in command_line.keys() & {"stage", "stop_stage", "skip_stages"}:
            raise UserError(f"{OPTIONS[name].flag} belongs to run.sh; this script runs {info} alone.")
        display.print_heading(run)
        if options.status or options.dry_run:
            display.print_state(stage, stage.unfinished_upstream(), force, options.dry_run)
            return
        recover_from_dead_runs(run.work)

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
        return
    runner = StageRunner(stage, lambda context: ChosenExecutor(Workplace(context, run.work, info.name, options)), force)
    runner.run(check_inputs=lambda: preflight.require_inputs(stage))
