"""How many workers this machine can take, and the environment that each starts in."""

import math
import os
import subprocess
from pathlib import Path
from typing import Any

from khumbu import places
from khumbu.engine.executors.gpus import gpus
from khumbu.engine.task import Step

GRID_WORKERS = 32  # without --nj
GRID_RETRIES = 2


def cores() -> int:
    """The cores that this process may use, within a container's or a scheduler's limits."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _words("/sys/fs/cgroup/cpu.max")
    if len(quota) == 2 and quota[0].isdigit():
        count = min(count, math.ceil(int(quota[0]) / int(quota[1])))
    return count


def _gigabytes() -> float:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [int(word) for word in _words("/sys/fs/cgroup/memory.max") if word.isdigit()]
    return min([memory, *limits]) / 2**30


def _words(path: str) -> list[str]:
    try:
        return Path(path).read_text().split()
    except OSError:
        return []


def default_workers(step: Step, device: str) -> int:
    if step.together:
        return len(step.tasks)
    if step.uses_model and device != "cpu" and (count := len(gpus().cards)):
        return count
    return max(1, min(cores(), int(0.8 * _gigabytes() / step.gigabytes)))


def worker_environment(threads: int) -> dict[str, str]:
    """Libraries get one thread each: a result must not depend on how many there were."""
    search_path = [str(places.SCRIPTS), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(search_path), "KHUMBU_THREADS": str(threads)} | WORKER_VARIABLES


WORKER_VARIABLES = {
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    # Training has several threads. One that spins while it waits takes the core from the one that it waits for.
    "OMP_WAIT_POLICY": "PASSIVE",
    "GOMP_SPINCOUNT": "300",  # microseconds' worth; with none at all, an idle machine takes half as long again
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    # Otherwise glibc returns each large array to the kernel, and the next one faults every page in again.
    "MALLOC_MMAP_THRESHOLD_": str(256 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
}


def stop(process: "subprocess.Popen[Any]", patience: float = 5.0) -> None:
    if process.poll() is None:
        process.terminate()
        try:
            process.wait(patience)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
