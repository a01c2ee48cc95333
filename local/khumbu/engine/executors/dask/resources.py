"""What a Dask job asks of a grid. dask-jobqueue words it, from cmd.sh and from Dask's own configuration files."""

import math
import os
import shlex
from dataclasses import dataclass
from typing import Any

from khumbu.errors import UserError, did_you_mean

_NUMBERS = ("cores", "processes", "job_cpu", "death_timeout")
_LISTS = ("job_extra_directives", "job_directives_skip", "job_script_prologue")
_COMMON = ("queue", "memory", "walltime", "interface", "job_name", "cores", "processes", "death_timeout", *_LISTS)
_KEYS = {"sge": (*_COMMON, "project", "resource_spec"), "slurm": (*_COMMON, "account", "job_cpu", "job_mem")}
# A site's file may serve other programs too, so it may hold the rest of dask-jobqueue's keys.
_UNUSED_KEYS = (
    *("name", "python", "shebang", "local_directory", "shared_temp_directory", "log_directory", "protocol"),
    *("worker_command", "worker_extra_args", "extra", "job_extra", "env_extra", "header_skip", "project"),
    "scheduler_options",
)
_SUBMIT = {"sge": ["qsub", "-v", "PATH", "-S", "/bin/bash"], "slurm": ["sbatch"]}
LAUNCHERS = {"sge": "queue.pl", "slurm": "slurm.pl"}
_LEAST_GIGABYTES = 4


@dataclass(frozen=True)
class Resources:
    """Of one job."""

    submit: tuple[str, ...] = ()  # none on this machine
    prologue: str = ""
    slots: int = 1  # shards at a time
    threads: int = 1
    interface: str | None = None
    death_timeout: float = 60.0


def parse_options(grid: str, text: str) -> dict[str, Any]:
    """`name=value` words, named as dask-jobqueue names them. A list's name may be repeated."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UserError(f"cannot read the Dask options {text!r}: {str(error).lower()}.") from None
    options: dict[str, Any] = {}
    for word in words:
        name, _, value = word.partition("=")
        name = name.lstrip("-").replace("-", "_")
        if name not in _KEYS[grid]:
            raise UserError(f"{name!r} is not a Dask option for {grid}.{did_you_mean(name, _KEYS[grid])}")
        if not value or (name in _NUMBERS and not (value.isdecimal() and int(value))):
            raise UserError(f"write the Dask option {word!r} as {name}={'NUMBER' if name in _NUMBERS else 'VALUE'}.")
        options[name] = [*options.get(name, []), value] if name in _LISTS else int(value) if name in _NUMBERS else value
    return options


def import_dask() -> Any:
    """It reads its configuration files as it is imported."""
    if (named := os.environ.get("DASK_CONFIG")) and not os.path.exists(named):
        raise UserError(f"DASK_CONFIG names {named}, which does not exist.")
    try:
        import dask
    except ValueError as error:
        raise UserError(" ".join(str(error).split())) from None
    return dask


def site_settings(grid: str) -> dict[str, Any]:
    dask = import_dask()
    try:
        import dask_jobqueue  # noqa: F401  (it adds its defaults)

        found = {name.replace("-", "_"): value for name, value in dask.config.get(f"jobqueue.{grid}").items()}
    except (AttributeError, TypeError, KeyError):
        raise UserError(f"in Dask's configuration, jobqueue.{grid} must hold `name: value` lines.") from None
    for name, value in found.items():
        where = f"in Dask's configuration, jobqueue.{grid}.{name.replace('_', '-')}"
        if name not in _KEYS[grid] + _UNUSED_KEYS:
            raise UserError(f"{where} is not a setting.{did_you_mean(name, _KEYS[grid])}")
        if name in _LISTS and not isinstance(value, list | None):
            raise UserError(f"{where} takes a list, such as [{value!r}].")
        if name == "walltime" and isinstance(value, int):  # YAML reads 4:00:00 as a number in base 60
            raise UserError(f"{where} was read as the number {value}; put it in quotes.")
    return found


def grid_resources(grid: str, text: str, gigabytes: float) -> Resources:
    given = parse_options(grid, text)
    settings = {name: value for name, value in site_settings(grid).items() if value is not None} | given
    from dask.utils import parse_timedelta
    from dask_jobqueue.sge import SGEJob
    from dask_jobqueue.slurm import SLURMJob

    try:
        cores = int(settings.get("cores", settings.get("processes", 1)))
        slots = int(settings.get("processes", cores))
        memory = f"{slots * max(_LEAST_GIGABYTES, math.ceil(gigabytes + 1))}GiB"
        filled = {"cores": cores, "processes": slots, "memory": settings.get("memory", memory)}
        job: Any = (SGEJob if grid == "sge" else SLURMJob)(**given | filled, log_directory=None)
        directives = [word for line in job.job_header.splitlines() for word in shlex.split(line)[1:]]
        return Resources(
            (*_SUBMIT[grid], *directives),
            "\n".join(settings.get("job_script_prologue") or settings.get("env_extra") or ()),
            slots,
            max(1, cores // slots),
            settings.get("interface"),
            parse_timedelta(settings.get("death_timeout", 60)),
        )
    except (ValueError, TypeError, KeyError, ArithmeticError) as error:
        raise UserError(f"dask-jobqueue cannot use the {grid} options: {' '.join(str(error).split())}") from None
