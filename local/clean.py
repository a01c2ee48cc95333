#!/usr/bin/env python3
"""Remove the features, codes, quantizers and indexes that other settings made, which are kept until now.

It also removes every result that still holds audio which has left the corpus.
--dry-run lists them with their sizes. Trained models, and sets that are not chosen, always stay.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from khumbu.cli.main import run_tool
from khumbu.counts import size_in_words
from khumbu.engine.locks import stage_lock
from khumbu.errors import UserError
from khumbu.maintenance.cleaning import Spare, remove_spare, spare_results
from khumbu.maintenance.traces import Traces, purge
from khumbu.maintenance.withdrawing import departed
from khumbu.recipe.configuring import locate
from khumbu.recipe.decorators import tool
from khumbu.recipe.running import stage_as_run, start_run
from khumbu.settings.files import settings_file


@tool("work_dir", "recipe", "dry_run")
def clean(command_line: Mapping[str, Any]) -> None:
    if not settings_file(root := locate(command_line).work_dir).exists():
        raise UserError(f"{root} holds no results to clean. Is --work-dir right?")
    run = start_run(command_line)
    with ExitStack() as stack:
        for info in () if run.options.dry_run else run.all_stages():
            stack.enter_context(stage_lock(run.work, info, holder=info))
        found: list[Spare] = []
        for info in (info for info in run.all_stages() if run.work.stamps(info.name).exists()):
            try:
                if info.name not in run.recipe.stages:
                    raise UserError("it is not in the recipe now.")
                found += spare_results(stage_as_run(run, info.name))
            except UserError as why:
                print(f"{info}: left as it is; {why}")
        traces = departed(run) if run.stage("manifests").is_current() else Traces()
        sizes = remove_spare(run, found, run.options.dry_run)
        if traces.ids and not run.options.dry_run:
            run.forget()
            purge(run, traces, set())
    if traces.ids:
        verb = "would be" if run.options.dry_run else "were"
        print(f"clean: the results that hold audio which has left the corpus {verb} removed: {len(traces.ids):,} cuts")
    for spare, size in zip(found, sizes, strict=True):
        print(f"{size_in_words(size):>9}  {run.recipe.stages[spare.stage].info}: {spare.description}")
    if not found:
        print("clean: there are no results of other settings to remove")
    else:
        print(f"clean: {size_in_words(sum(sizes))} {'would be' if run.options.dry_run else 'were'} freed")


if __name__ == "__main__":
    run_tool(clean)
