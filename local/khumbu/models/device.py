"""The device that a worker runs its model on."""

import os

import torch

from khumbu.engine.job import Job
from khumbu.errors import UserError


def device_for(job: Job) -> str:
    """Workers take the visible GPUs in turn."""
    wanted = job.context.device
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if not torch.cuda.is_available():
        raise UserError(f"--device cuda, but torch finds no GPU on {os.uname().nodename}.")
    # TF32, which cuDNN uses unasked, would move codes away from the CPU's.
    torch.backends.cudnn.allow_tf32 = False
    return f"cuda:{(int(os.environ.get('KHUMBU_WORKER', '1')) - 1) % torch.cuda.device_count()}"
