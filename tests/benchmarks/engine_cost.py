#!/usr/bin/env python3
"""What the engine itself costs for each shard: stage 4 on many shards that hold almost no audio.

    tests/benchmarks/engine_cost.py --shards 10000 --executors pool dask-local

Each shard is one 30 ms clip. The floor is the same clips in one shard, so the difference is the cost of
planning, sending, committing, checking and joining a shard. On a grid, which needs root and the
schedulers of tests/grid, it also counts the commands that reach them.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import corpora, schedulers
from support.driving import ROOT, environment
from support.grids import LOCAL, ON_GRID, Grid

SCHEDULER_COMMANDS = ("qsub", "qstat", "qdel", "qacct", "qconf", "sbatch", "squeue", "scancel", "scontrol")
# Runs a stage's script, and prints the CPU time and peak memory of that process without its children's.
DRIVER = """
import atexit, re, runpy, sys, time
atexit.register(lambda: print(time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
sys.argv = sys.argv[1:]
sys.path[0] = sys.argv[0].rpartition("/")[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_fbank(recipe, *options):
    """Wall seconds, and the driver's CPU seconds and megabytes."""
    command = [sys.executable, "-c", DRIVER, ROOT / "local/compute_fbank.py", "--work-dir", recipe.work, *options]
    started = time.monotonic()
    output = subprocess.run(command, env=environment(), stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.monotonic() - started, float(output.split()[-2]), int(output.split()[-1]) >> 10


def join_seconds(recipe):
    """Of the serial step that ends the stage."""
    (stamp,) = recipe.work.glob(f"state/stamps/fbank/*_{corpora.TRAIN}/manifest.json")
    return json.loads(stamp.read_text())["wall_seconds"]


def start_grid(stack, folder):
    """Each scheduler command is wrapped, so as to note its name in `folder/calls`."""
    stack.enter_context(schedulers.loopback_only())
    clusters = [stack.enter_context(kind(folder / kind.name)) for kind in (schedulers.GridEngine, schedulers.Slurm)]
    (folder / "bin").mkdir()
    for name in SCHEDULER_COMMANDS:
        wrapper = folder / "bin" / name
        wrapper.write_text(f'#!/bin/sh\necho {name} >>"{folder}/calls"\nexec {shutil.which(name)} "$@"\n')
        wrapper.chmod(0o755)
    os.environ["PATH"] = f"{folder / 'bin'}:{os.environ['PATH']}"
    for cluster in clusters:
        os.environ.update(cluster.variables)
    return Grid({cluster.name: cluster for cluster in clusters})


def measure(folder, grid, arguments):
    shards, clip = arguments.shards, corpora.noise(480)
    for number in range(shards):
        corpora.add_utterance(folder / "corpus", f"{number // 500}-1-{number:06d}", clip)
    recipe = corpora.recipe_for(folder / "corpus")
    recipe.run("--stop-stage", "3", "--shard-seconds", "1000000")
    floor, _, _ = run_fbank(recipe, "--nj", "1")
    print(f"{shards:,} clips in one shard: {floor:.1f} s, of which the join is {join_seconds(recipe):.2f} s\n")
    shutil.rmtree(recipe.work)
    recipe.run("--stop-stage", "3", "--shard-seconds", "0.01")
    ready = shutil.copytree(recipe.work, folder / "ready")

    print("| Executor | Stage 4 | Engine, a shard | Driver's CPU, a shard | Its memory | Scheduler commands |")
    print("|-|-|-|-|-|-|")
    for executor in arguments.executors:
        shutil.rmtree(recipe.work)
        shutil.copytree(ready, recipe.work)
        os.sync()
        (folder / "calls").write_text("")
        wall, driver, peak = run_fbank(recipe, "--nj", str(arguments.nj), *grid.options(executor))
        assert len(recipe.snapshot("data/fbank/**/*.lca")) == shards
        calls = ", ".join(f"{n} {name}" for name, n in Counter((folder / "calls").read_text().split()).items())
        each = f"{1000 * (wall - floor) / shards:.1f} ms | {1000 * driver / shards:.2f} ms | {peak} MB"
        print(f"| {executor} | {wall:.0f} s | {each} | {calls} |", flush=True)

    added = len(recipe.snapshot()) - sum(path.is_file() for path in ready.rglob("*"))
    print(f"\nfiles that stage 4 added: {added:,}; the last join: {join_seconds(recipe):.2f} s")
    for title, options in (("idle rerun", ()), ("--status", ("--status",))):
        started = time.monotonic()
        recipe.run("--stop-stage", "4", *options)
        print(f"{title} of stages 0-4: {time.monotonic() - started:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shards", type=int, default=10_000)
    parser.add_argument("--nj", type=int, default=4)
    parser.add_argument("--executors", nargs="+", choices=(*LOCAL, *ON_GRID), default=["pool", "dask-local"])
    parser.add_argument("--folder", help="where to work; the cost depends on its file system")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.folder))).resolve()
        grid = start_grid(stack, folder) if ON_GRID.keys() & set(arguments.executors) else Grid({})
        measure(folder, grid, arguments)


if __name__ == "__main__":
    main()
