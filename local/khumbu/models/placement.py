"""Where a task does its arithmetic."""

import os
from typing import Literal

from khumbu import hardware
from khumbu.engine.executors.choice import expects_gpus, runs_on_this_machine
from khumbu.engine.executors.gpus import gpus, own_gpu
from khumbu.engine.job import NOTICE, Job
from khumbu.errors import UserError
from khumbu.models.device import Device, gpu
from khumbu.settings.common import RunOptions

PRECISIONS = ("int8", "bfloat16", "int16", "float32")  # from the least precise
TakesAGpu = Literal["if there is one", "if asked", "never"]


def device_for(job: Job, takes_a_gpu: TakesAGpu = "if there is one") -> Device:
    wanted = job.context.device
    if wanted == "cpu" or takes_a_gpu == "never" or (wanted == "auto" and takes_a_gpu == "if asked"):
        return Device.cpu()
    own = own_gpu(int(os.environ.get("KHUMBU_WORKER", "1")) - 1)
    if own.cards:
        return gpu(own.cards[0])
    if wanted == "cuda":
        raise UserError(f"--device cuda: {own.why_none()}")
    if own.fault:
        job.facts[NOTICE] = f"running on the CPU, since {own.fault}"
    return Device.cpu()


def precisions_to_try(options: RunOptions) -> tuple[str, ...]:
    """Those that may be the fastest where the teacher will run, with the most precise last."""
    usual = fastest_precision(options)
    if expects_gpus(options) or usual == "float32":
        return tuple(dict.fromkeys((usual, "float32")))
    return tuple(dict.fromkeys(("int8", usual, "int16")))


def precision_for_aligning(options: RunOptions) -> str:
    """Aligning needs only the likeliest letters, which int8 keeps."""
    return "int8" if (usual := fastest_precision(options)) == "int16" else usual


def fastest_precision(options: RunOptions) -> str:
    """Of those that are precise enough without a check. Of unknown processors, int16 suits the most."""
    is_here = runs_on_this_machine(options, uses_model=True)
    if expects_gpus(options):
        return "float32" if is_here and not gpus().have_bfloat16 else "bfloat16"
    if is_here and not Device.cpu().tuned:
        return "float32"
    return "bfloat16" if is_here and hardware.cpu_has_amx() else "int16"
