#!/usr/bin/env python3
"""Bring exp/report/index.html up to date: one self-contained page on all that a work directory holds.

run.sh and the stages' scripts do this as they end.
"""

import os
from collections.abc import Mapping
from typing import Any

from khumbu.cli.main import run_tool
from khumbu.cli.one_stage import bring_report_up_to_date
from khumbu.recipe.decorators import tool
from khumbu.startup import RUN_SH


@tool("work_dir", "recipe")
def make_report(command_line: Mapping[str, Any]) -> None:
    bring_report_up_to_date(command_line, ends_a_run=RUN_SH in os.environ)


if __name__ == "__main__":
    run_tool(make_report)
