"""Which executor runs a step, from the options and cmd.sh."""

import os
from collections.abc import Callable

from khumbu.engine.job import Context
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.executors.launcher import LauncherExecutor, launcher_command
from khumbu.executors.machine import gpus
from khumbu.executors.pool import LocalPool
from khumbu.paths import StateDir
from khumbu.settings.schema import RunOptions


def launcher_for(options: RunOptions, uses_model: bool) -> str:
    """Empty for the local pool."""
    if options.cmd is not None:
        return options.cmd
    for_gpu = os.environ.get("cuda_cmd") if uses_model and options.device != "cpu" else None  # noqa: SIM112
    return (for_gpu or os.environ.get("train_cmd", "")).strip()  # noqa: SIM112


def check_executors(options: RunOptions) -> None:
    if options.dask:
        raise UserError("--dask: this release has no Dask executor. Use the local pool, or a launcher with --cmd.")
    for uses_model in (False, True):
        if cmd := launcher_for(options, uses_model):
            launcher_command(cmd)
    if options.device == "cuda" and not launcher_for(options, uses_model=True) and not gpus():
        raise UserError("--device cuda: torch finds no GPU on this machine. Use --device cpu, or a --cmd that has one.")


class ChosenExecutor:
    """Sends each step to its launcher, or to the local pool if it has none. It never falls back."""

    def __init__(self, context: Context, state: StateDir, stage: str, options: RunOptions) -> None:
        self._options = options
        self._pool = LocalPool(context, state.logs(stage), options.nj)
        self._launcher = LauncherExecutor(context, state.logs(stage), state.jobs(stage), options.nj, self._cmd_of)

    def _cmd_of(self, step: Step) -> str:
        return launcher_for(self._options, step.uses_model)

    def run(self, step: Step, tasks: list[Task], on_advance: Callable[[float], None]) -> None:
        (self._launcher if self._cmd_of(step) else self._pool).run(step, tasks, on_advance)

    def close(self) -> None:
        self._pool.close()
        self._launcher.close()
