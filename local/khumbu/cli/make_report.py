"""local/make_report.py."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from khumbu import paths
from khumbu.cli.pipeline import make_stage, start_run
from khumbu.errors import UserError
from khumbu.report.freshness import is_current, state_of
from khumbu.settings.layers import configure
from khumbu.settings.stages import STAMPED


def make_report(command_line: Mapping[str, Any]) -> None:
    """It is of the whole work directory, whichever stages and sets this run worked on."""
    state = paths.StateDir(configure(command_line).work_dir)
    if not paths.settings_file(state.root).exists():
        raise UserError(f"{state.root} holds no results to report on. Is --work-dir right?")
    if not is_current(state):
        from khumbu.report.page import write_page
        from khumbu.report.stages import look_at, with_recount

        before, run = state_of(state), start_run({"work_dir": state.root})
        begun = (
            info for info in STAMPED.values() if state.stamps(info.name).exists() or state.activity(info.name).exists()
        )
        views = [look_at(partial(make_stage, run, info.number), run.sets) for info in begun]
        write_page(run, with_recount(views), before)
    print(f"report: {state.report}")
