"""local/clean.py."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from khumbu import paths
from khumbu.audit.stage import audited_sets
from khumbu.cli.pipeline import make_stage, start_run
from khumbu.engine.counts import size_in_words
from khumbu.engine.locks import stage_lock
from khumbu.errors import UserError
from khumbu.settings.layers import configure
from khumbu.settings.stages import AUDIT, STAMPED
from khumbu.upkeep.cleaning import Spare, remove_spare, spare_results


def clean(command_line: Mapping[str, Any]) -> None:
    if not paths.settings_file(root := configure(command_line).work_dir).exists():
        raise UserError(f"{root} holds no results to clean. Is --work-dir right?")
    run = start_run(command_line)
    with ExitStack() as stack:
        for info in () if run.options.dry_run else STAMPED.values():
            stack.enter_context(stage_lock(run.work, info, holder=info))
        found: list[Spare] = []
        for info in (info for info in STAMPED.values() if run.work.stamps(info.name).exists()):
            stage = make_stage(run, info.number, audited_sets(run) if info == AUDIT else None)
            try:
                found += spare_results(stage)
            except UserError as why:
                print(f"{info}: left as it is; {why}")
        sizes = remove_spare(run, found, run.options.dry_run)
    for spare, size in zip(found, sizes, strict=True):
        print(f"{size_in_words(size):>9}  {STAMPED[spare.stage]}: {spare.description}")
    if not found:
        print("clean: there are no results of other settings to remove")
    else:
        print(f"clean: {size_in_words(sum(sizes))} {'would be' if run.options.dry_run else 'were'} freed")
