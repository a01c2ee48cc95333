"""What this machine's processor can do, and how much of it a worker may use."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache


@cache
def cpu_features() -> frozenset[str]:
    """By LLVM's names. numba's variable for hiding some of them is honoured."""
    if stated := os.environ.get("NUMBA_CPU_FEATURES"):
        return frozenset(word[1:] for word in stated.split(",") if word.startswith("+"))
    from llvmlite.binding import get_host_cpu_features

    try:
        return frozenset(name for name, present in get_host_cpu_features().items() if present)
    except RuntimeError:  # LLVM cannot tell on every platform
        return frozenset()


def runs_tuned_code() -> bool:
    """The compiled kernels and oneDNN are for x86 from AVX2 on. Any other processor gets plain torch."""
    return os.environ.get("KHUMBU_PLAIN_TORCH", "0") in ("", "0") and {"avx2", "fma", "f16c"} <= cpu_features()


def cpu_has_bfloat16() -> bool:
    return "avx512bf16" in cpu_features()


def cpu_has_vnni() -> bool:
    """Only with AVX-512's VNNI does torch multiply int8 by oneDNN, and not in a plain loop."""
    return "avx512vnni" in cpu_features()


def cpu_has_amx() -> bool:
    """Only then are bfloat16's products faster than int16's."""
    return "amx-bf16" in cpu_features()


def bfloat16_suits_groups_of(channels: int) -> bool:
    """On a processor with AMX, oneDNN gets a convolution of narrow groups wholly wrong in bfloat16."""
    return channels % 16 == 0


def thread_count() -> int:
    """As many threads as the executor or the scheduler gave this worker."""
    counts = (os.environ.get(name, "") for name in ("NSLOTS", "SLURM_CPUS_PER_TASK", "KHUMBU_THREADS"))
    return max(1, next((int(count) for count in counts if count.isdigit()), 1))


@contextmanager
def worker_threads() -> Iterator[Executor]:
    with ThreadPoolExecutor(thread_count()) as threads:
        yield threads
