"""Timing whole processes, each held to the same cores and given the same threads and allocator."""

import json
import os
import platform
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from khumbu.engine.executors.machine import WORKER_VARIABLES

ROOT = Path(__file__).resolve().parents[2]

# A child starts with its parent's peak memory, so a small process stands between.
_WATCHER = """
import json, os, sys, time
if hasattr(os, "sched_setaffinity") and int(sys.argv[1]):
    cores, first = sorted(os.sched_getaffinity(0)), int(sys.argv[2])
    os.sched_setaffinity(0, (cores[first:] + cores[:first])[: int(sys.argv[1])])
started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[3], sys.argv[3:], os.environ), 0)
print(json.dumps([status, time.monotonic() - started, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)]))
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: int  # of the largest process
    output: str

    @property
    def report(self):
        """The JSON that a script printed last."""
        return json.loads(self.output.splitlines()[-1])


def timed(*command, cores=0, first_core=0):
    """With `cores` 0, it may use them all."""
    words = list(map(str, command))
    print("+", *words, file=sys.stderr, flush=True)
    environment = os.environ | WORKER_VARIABLES | {"KHUMBU_PYTHON": sys.executable}
    watcher = sys.executable, "-S", "-c", _WATCHER, str(cores), str(first_core)
    result = subprocess.run([*watcher, *words], capture_output=True, text=True, env=environment)
    output, _, last = result.stdout.rstrip("\n").rpartition("\n")
    if result.returncode or json.loads(last)[0]:
        sys.exit(f"that failed:\n{output}\n{result.stderr}")
    timing = Timing(*json.loads(last)[1:], output)
    print(f"  {timing.seconds:.1f} s, {timing.megabytes} MB", file=sys.stderr, flush=True)
    return timing


def run_sh(work, *options, cores=0, first_core=0, checkout=ROOT):
    return timed(checkout / "run.sh", "--work-dir", work, *options, cores=cores, first_core=first_core)


def script(name, *arguments, cores=0):
    return timed(sys.executable, ROOT / "tests/benchmarks/scripts" / f"{name}.py", *arguments, cores=cores)


def in_turns(ours, peers, rounds=1):
    """Each side's mean timing, by its name. Both are dicts of functions that give a timing.

    A shared host's speed drifts within minutes, so ours, the shorter, runs before and after every run of a peer.
    """
    runs = {}
    for name in [*ours, *(name for peer in [*peers] * rounds for name in (peer, *ours))]:
        runs.setdefault(name, []).append((ours | peers)[name]())
    return {
        name: Timing(statistics.mean(run.seconds for run in own), max(run.megabytes for run in own), own[-1].output)
        for name, own in runs.items()
    }


def best_seconds(function, repeats=5):
    def once():
        started = time.perf_counter()
        function()
        return time.perf_counter() - started

    return min(once() for _ in range(repeats))


def cpu_name():
    path = Path("/proc/cpuinfo")
    if not path.exists():
        return platform.processor() or platform.machine()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in path.read_text().splitlines())}
    return (
        f"{facts.get('model name', platform.machine())} (family {facts.get('cpu family')}, model {facts.get('model')})"
    )
