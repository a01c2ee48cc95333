"""The processes that train together, of which there may be just this one."""

import os
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")
_PATIENCE = timedelta(hours=2)  # planning an epoch of a huge corpus takes many minutes


class Team:
    def __init__(self, cards: Sequence[int], under_torchrun: bool) -> None:
        """`cards` has a GPU for each of this node's processes, or none."""
        place = int(os.environ["LOCAL_RANK"]) if under_torchrun else 0
        self.device = torch.device(f"cuda:{cards[place]}" if cards else "cpu")
        if cards:
            torch.cuda.set_device(self.device)
            torch.backends.cuda.enable_cudnn_sdp(False)  # which would be compiled anew for each length of batch
        if under_torchrun:
            dist.init_process_group("nccl" if cards else "gloo", timeout=_PATIENCE)
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if under_torchrun else (0, 1)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def add_up(self, tensors: list[Tensor]) -> None:
        """In place, with one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(total.view(tensor.shape))

    def follow_leader(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor, 0)

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def close(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group()
