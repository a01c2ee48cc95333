"""Where a worker does its arithmetic, and in which of the two forms that each heavy step has."""

import os
from dataclasses import dataclass

from khumbu import hardware
from khumbu.engine.job import NOTICE, Job
from khumbu.errors import UserError
from khumbu.executors.choice import expects_gpus, runs_on_this_machine
from khumbu.executors.gpus import gpus, own_gpu
from khumbu.settings.schema import RunOptions


@dataclass(frozen=True)
class Device:
    name: str = "cpu"  # torch's
    tuned: bool = False  # if not, the batched form in plain torch runs

    @staticmethod
    def cpu() -> "Device":
        return Device("cpu", hardware.runs_tuned_code())

    @property
    def is_gpu(self) -> bool:
        return self.name != "cpu"

    @property
    def has_bfloat16(self) -> bool:
        if not self.is_gpu:
            return hardware.cpu_has_bfloat16()
        import torch

        return torch.cuda.get_device_capability(self.name) >= (8, 0)


def device_for(job: Job, only_if_asked: bool = False) -> Device:
    """With `only_if_asked`, auto means the CPU."""
    wanted = job.context.device
    if wanted == "cpu" or (wanted == "auto" and only_if_asked):
        return Device.cpu()
    own = own_gpu(int(os.environ.get("KHUMBU_WORKER", "1")) - 1)
    if own.cards:
        return gpu(own.cards[0])
    if wanted == "cuda":
        raise UserError(f"--device cuda: {own.why_none()}")
    if own.fault:
        job.facts[NOTICE] = f"running on the CPU, since {own.fault}"
    return Device.cpu()


def gpu(card: int) -> Device:
    import torch

    # TF32, which cuDNN uses unasked, would move codes away from the CPU's.
    torch.backends.cudnn.allow_tf32 = False
    return Device(f"cuda:{card}")


def fastest_precision(options: RunOptions) -> str:
    """For the teacher, where it will run. Of unknown processors, int16 suits the most."""
    is_here = runs_on_this_machine(options, uses_model=True)
    if expects_gpus(options):
        return "float32" if is_here and not gpus().have_bfloat16 else "bfloat16"
    if is_here and not Device.cpu().tuned:
        return "float32"
    return "bfloat16" if is_here and Device.cpu().has_bfloat16 else "int16"
