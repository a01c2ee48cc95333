"""local/validate.py."""

import itertools
import operator
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from khumbu.engine.locks import stage_lock
from khumbu.engine.stamps import Stamps
from khumbu.errors import UserError
from khumbu.executors.machine import cores
from khumbu.paths import StateDir
from khumbu.settings.layers import configure
from khumbu.settings.stages import STAMPED
from khumbu.upkeep.validation import changed_audio, faults_of, mark_for_redo


def validate(command_line: Mapping[str, Any]) -> None:
    configuration = configure(command_line)
    state, options = StateDir(configuration.work_dir), configuration.options
    stamps = Stamps(state)
    files = bad = marked = 0
    with ThreadPoolExecutor(options.nj or cores()) as threads:
        for info in STAMPED.values():
            if not (names := [name for name in stamps.names(info.name) if stamps.find(info.name, name)]):
                continue
            with ExitStack() as stack:
                if options.redo:
                    stack.enter_context(stage_lock(state, info, holder=info))
                found = [stamps.get(info.name, name) for name in names]
                files += sum(len(stamp.outputs) for stamp in found)
                for name, faults in zip(names, threads.map(lambda stamp: faults_of(state, stamp), found), strict=True):
                    bad += len(faults)
                    for fault in faults:
                        print(f"{info}: {fault.file}: {fault.problem}", flush=True)
                    if options.redo and any(fault.is_output for fault in faults):
                        mark_for_redo(state, stamps, info.name, name)
                        marked += 1
        for fault in itertools.chain.from_iterable(threads.map(operator.call, changed_audio(state, stamps))):
            print(f"{STAMPED['manifests']}: {fault.file}: {fault.problem}", flush=True)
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
