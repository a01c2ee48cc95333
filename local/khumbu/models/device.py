"""Where a worker does its arithmetic, and in which of the two forms that each heavy step has."""

import os
from dataclasses import dataclass

from khumbu import hardware
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.executors.machine import gpus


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
    """Workers take the visible GPUs in turn. With `only_if_asked`, auto means the CPU."""
    wanted = job.context.device
    if wanted == "cpu" or (wanted == "auto" and (only_if_asked or not gpus())):
        return Device.cpu()
    if not (count := gpus()):
        raise UserError(f"--device cuda, but torch finds no GPU on {os.uname().nodename}.")
    import torch

    # TF32, which cuDNN uses unasked, would move codes away from the CPU's.
    torch.backends.cudnn.allow_tf32 = False
    return Device(f"cuda:{(int(os.environ.get('KHUMBU_WORKER', '1')) - 1) % count}")


def fastest_precision(wanted: str) -> str:
    """For the teacher, on what --device stands for on this machine."""
    if wanted != "cpu" and (count := gpus()):
        return "bfloat16" if all(Device(f"cuda:{number}").has_bfloat16 for number in range(count)) else "float32"
    if not Device.cpu().tuned:
        return "float32"
    return "bfloat16" if Device.cpu().has_bfloat16 else "int16"
