"""Which executor runs a step, from the options and cmd.sh. Each is imported only if it is chosen."""

import os
import re
from pathlib import Path

from khumbu.engine.executors.base import Executor, Workplace
from khumbu.engine.executors.gpus import gpus
from khumbu.engine.task import Step
from khumbu.errors import UserError
from khumbu.settings.common import RunOptions

_ASKS_FOR_A_GPU = re.compile(r"(?<![a-z])gpus?(?![ =:]0\b|s)", re.IGNORECASE)


def launcher_for(options: RunOptions, uses_model: bool, decodes: bool = False) -> str:
    """Empty for the local pool, and for Dask."""
    if options.cmd is not None:
        return options.cmd.strip()
    if dask_cluster(options):
        return ""
    special = os.environ.get("decode_cmd", "").strip() if decodes else ""  # noqa: SIM112
    return special or _site_setting("train_cmd", "cuda_cmd", options, uses_model)


def dask_cluster(options: RunOptions) -> str:
    """Empty unless Dask is chosen. Either option on the command line overrides all of cmd.sh."""
    if options.dask is not None:
        return options.dask
    return os.environ.get("dask_cluster", "").strip() if options.cmd is None else ""  # noqa: SIM112


def dask_options_for(options: RunOptions, uses_model: bool) -> str:
    if options.dask_options is not None:
        return options.dask_options
    return _site_setting("dask_options", "dask_cuda_options", options, uses_model)


def runs_on_this_machine(options: RunOptions, uses_model: bool) -> bool:
    """Whether what is true of this machine, such as its GPUs, is known to be true of the workers'."""
    if cmd := launcher_for(options, uses_model):
        from khumbu.engine.executors.launch import Launcher

        return Launcher(cmd).is_local
    return dask_cluster(options) in ("", "local")


def expects_gpus(options: RunOptions) -> bool:
    """Whether models will run on GPUs. Of other machines, only what the user asks of them is known."""
    if options.device != "auto":
        return options.device == "cuda"
    if runs_on_this_machine(options, uses_model=True):
        return bool(gpus().cards)
    asked = dask_options_for if dask_cluster(options) else launcher_for
    for_models = asked(options, True)
    return for_models != asked(options, False) or bool(_ASKS_FOR_A_GPU.search(for_models))


def _site_setting(general: str, for_gpus: str, options: RunOptions, uses_model: bool) -> str:
    special = os.environ.get(for_gpus, "").strip() if uses_model and options.device != "cpu" else ""
    return special or os.environ.get(general, "").strip()


def check_executors(options: RunOptions, work_dir: Path) -> None:
    if options.dask and options.cmd:
        raise UserError("--dask and --cmd each say where jobs run; give one of them.")
    if cluster := dask_cluster(options):
        from khumbu.engine.executors.dask.checks import check_dask

        check_dask(cluster, {dask_options_for(options, uses_model) for uses_model in (False, True)}, options)
    for cmd in {launcher_for(options, *kind) for kind in ((False,), (True,), (False, True))} - {""}:
        from khumbu.engine.executors.launch import Launcher

        Launcher(cmd).check(work_dir)
    if options.device == "cuda" and runs_on_this_machine(options, uses_model=True) and not gpus().cards:
        raise UserError(f"--device cuda: {gpus().why_none()} Or use --device cpu, or a --cmd that has a GPU.")


class Executors:
    """Sends each step to Dask, to its launcher, or else to the local pool. It never falls back."""

    def __init__(self, place: Workplace) -> None:
        self._place = place
        self._executors: dict[str, Executor] = {}  # by launcher

    def for_step(self, step: Step) -> Executor:
        cmd = launcher_for(self._place.options, step.uses_model, step.decodes)
        if cmd not in self._executors:
            self._executors[cmd] = self._make(cmd)
        return self._executors[cmd]

    def _make(self, cmd: str) -> Executor:
        if cmd:
            from khumbu.engine.executors.launcher import LauncherExecutor

            return LauncherExecutor(self._place, cmd)
        if cluster := dask_cluster(options := self._place.options):
            from khumbu.engine.executors.dask.executor import DaskExecutor

            return DaskExecutor(self._place, cluster, lambda step: dask_options_for(options, step.uses_model))
        from khumbu.engine.executors.pool import LocalPool

        return LocalPool(self._place)

    def close(self) -> None:
        while self._executors:
            self._executors.popitem()[1].close()
