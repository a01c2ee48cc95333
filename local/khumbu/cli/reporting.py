"""Making the report where it is out of date."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from khumbu.engine.run import Run
from khumbu.errors import UserError
from khumbu.recipe.configuring import configure
from khumbu.recipe.running import make_stage, start_run
from khumbu.report.freshness import is_current, state_of
from khumbu.settings.files import settings_file


def bring_report_up_to_date(command_line: Mapping[str, Any]) -> None:
    """It is of the whole work directory, whichever stages and sets this run worked on."""
    run = Run(configure(command_line))
    if not settings_file(run.work.root).exists():
        raise UserError(f"{run.work.root} holds no results to report on. Is --work-dir right?")
    if not is_current(run):
        from khumbu.report.page import write_page
        from khumbu.report.stages import look_at, with_recount

        before, run = state_of(run), start_run({"work_dir": run.work.root})
        begun = (
            name for name in run.recipe.stages if run.work.stamps(name).exists() or run.work.activity(name).exists()
        )
        write_page(run, with_recount([look_at(partial(make_stage, run, name), run.sets) for name in begun]), before)
    print(f"report: {run.work.report}")
