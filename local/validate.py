#!/usr/bin/env python3
"""Check every manifest and array of a work directory against its checksum, and that in = out + rejects.

Each bad file is named, with the cuts in it that are damaged. The exit code is 1 if there is any.
"""

import itertools
import operator
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from khumbu import option
from khumbu.cli.main import run_tool
from khumbu.engine.executors.machine import cores
from khumbu.engine.locks import stage_lock
from khumbu.engine.run import Run
from khumbu.errors import UserError
from khumbu.recipe.configuring import configure
from khumbu.recipe.decorators import tool


@tool("work_dir", "recipe", "nj")
def validate(
    command_line: Mapping[str, Any], redo: bool = option(False, "mark damaged results for run.sh to redo")
) -> None:
    from khumbu.engine.cleanup import mark_for_redo
    from khumbu.maintenance.validation import changed_audio, faults_of

    run = Run(configure(command_line))
    state, stamps = run.work, run.stamps
    files = bad = marked = 0
    with ThreadPoolExecutor(run.options.nj or cores()) as threads:
        for info in run.all_stages():
            if not (names := [name for name in stamps.names(info.name) if stamps.find(info.name, name)]):
                continue
            with ExitStack() as stack:
                if redo:
                    stack.enter_context(stage_lock(state, info, holder=info))
                found = [stamps.get(info.name, name) for name in names]
                files += sum(len(stamp.outputs) for stamp in found)
                for name, faults in zip(names, threads.map(lambda stamp: faults_of(state, stamp), found), strict=True):
                    bad += len(faults)
                    for fault in faults:
                        print(f"{info}: {fault.file}: {fault.problem}", flush=True)
                    if redo and any(fault.is_output for fault in faults):
                        mark_for_redo(state, stamps, info.name, name)
                        marked += 1
        for fault in itertools.chain.from_iterable(threads.map(operator.call, changed_audio(state, stamps))):
            print(f"{run.recipe.stages['manifests'].info}: {fault.file}: {fault.problem}", flush=True)
            bad += 1
    if not files:
        raise UserError(f"{state.root} holds no results to check. Is --work-dir right?")
    if marked:
        raise UserError(f"{bad:,} faults in {files:,} files; {marked:,} results are marked, and run.sh will redo them.")
    if bad:
        raise UserError(
            f"{bad:,} faults in {files:,} files. --redo marks damaged results for run.sh to redo; "
            "local/relocate.py mends the paths after a move."
        )
    print(f"validate: all {files:,} files are sound, and in = out + rejects at every stage")


if __name__ == "__main__":
    run_tool(validate)
