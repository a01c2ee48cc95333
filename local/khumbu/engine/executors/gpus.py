"""The GPUs that this process may use. Counting them is not enough, so each is tried before it is taken."""

import ctypes
import os
import re
import subprocess
import sys
import warnings
from functools import cache

import msgspec

from khumbu import places

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
_GRANTS = ("SGE_HGR_gpu", "SGE_HGR_gpus", "SGE_HGR_gpu_card", "SGE_HGR_GPU")
_CAPABILITY_ATTRIBUTES = 75, 76  # in CUDA's driver API


class Gpus(msgspec.Struct, frozen=True):
    cards: tuple[int, ...] = ()  # that work, by torch's numbers
    have_bfloat16: bool = False
    fault: str = ""  # why none works, on a machine that has some

    def why_none(self) -> str:
        return self.fault or f"torch finds no GPU on {os.uname().nodename}."


@cache
def gpus() -> Gpus:
    """Tried in another process, as one that has tried a card keeps some of its memory."""
    if not _has_driver():
        return Gpus()
    _granted()  # for this process's other children, which must number the cards alike
    search_path = os.pathsep.join(filter(None, [str(places.SCRIPTS), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-P", "-m", __name__]
    trial = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": search_path})
    if trial.returncode:
        return Gpus(fault=_explained(trial.stderr.strip().rpartition("\n")[2] or "torch crashed"))
    return msgspec.json.decode(trial.stdout.splitlines()[-1], type=Gpus)


@cache
def own_gpu(worker: int) -> Gpus:
    """One card at most. Workers, counted from 0, take the cards in turn, and pass over those that fail."""
    return _tried(worker) if _has_driver() else Gpus()


def _has_driver() -> bool:
    return any(map(os.path.exists, _DRIVER_FILES))


def _tried(worker: int | None = None) -> Gpus:
    granted = _granted()
    import torch

    with warnings.catch_warnings(action="ignore"):  # its own name no build that would work
        offered = _offered(granted, torch.cuda.device_count())
        if not offered:
            lacks_cuda = not (torch.version.cuda or torch.version.hip) and _driver()
            return Gpus(fault=_explained("it was built without CUDA") if lacks_cuda else "")
        first, working, fault = (worker or 0) % len(offered), [], ""
        for card in offered[first:] + offered[:first]:
            if problem := _problem_with(card):
                fault = fault or problem
                continue
            working.append(card)
            if worker is not None:
                break
        if not working:
            return Gpus(fault=_explained(fault))
        return Gpus(tuple(working), all(torch.cuda.get_device_capability(card) >= (8, 0) for card in working))


def _problem_with(card: int) -> str:
    import torch

    try:
        ones = torch.ones(1, 1, 8, 8, device=f"cuda:{card}")
        float(torch.nn.functional.conv2d(ones @ ones, ones).sum())  # a kernel each of torch's, cuBLAS's and cuDNN's
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return ""


def _granted() -> list[int]:
    """Grid Engine names the cards that it grants, as `1 3`, `gpu1` or by UUID, and hides none of the others."""
    names = next(filter(None, map(os.environ.get, _GRANTS)), "").replace(",", " ").split()
    if names and all(name.startswith(("GPU-", "MIG-")) for name in names):
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(names)
        return []
    if names:
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as the administrator counts them
    return [int(found[0]) for name in names if (found := re.search(r"\d+$", name))]


def _offered(granted: list[int], visible: int) -> list[int]:
    """Where the site does hide the others, the cards in sight are the granted ones under other numbers."""
    return granted if 0 < len(granted) < visible and max(granted) < visible else list(range(visible))


def _explained(problem: str) -> str:
    import torch

    advice = (
        f" {build_for(*driver)}" if (driver := _driver()) and "memory" not in problem and "busy" not in problem else ""
    )
    return f"torch {torch.__version__} cannot use the GPU on {os.uname().nodename}: {problem.rstrip('.')}.{advice}"


def _driver() -> tuple[tuple[int, int], tuple[int, int]] | None:
    """The newest CUDA that NVIDIA's driver runs, and the first visible card's compute capability."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    failures = [cuda.cuInit(0), cuda.cuDriverGetVersion(ctypes.byref(version))]
    for part, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        failures.append(cuda.cuDeviceGetAttribute(ctypes.byref(part), attribute, 0))
    return None if any(failures) else ((version.value // 1000, version.value % 1000 // 10), (major.value, minor.value))


def build_for(cuda: tuple[int, int], capability: tuple[int, int]) -> str:
    """CUDA 13's builds need a driver for 13 and a card from Turing on. Those for 12.6 end with Hopper."""
    found = "The driver has CUDA {}.{}, and the card compute capability {}.{}".format(*cuda, *capability)
    if capability < (5, 0) or cuda < (11, 0):
        return f"{found}, which no torch from 2.6 on supports."
    if cuda < (12, 0):
        build = "torch 2.7.1's cu118 build"
    elif cuda >= (13, 0) and capability >= (7, 5):
        build = "torch's cu130 build"
    else:
        build = "torch's cu128 build" if capability >= (10, 0) else "torch's cu126 build"
    return f"{found}: install {build}."


if __name__ == "__main__":
    print(msgspec.json.encode(_tried() if _has_driver() else Gpus()).decode())
