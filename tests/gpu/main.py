"""Checks each CUDA path against the CPU's, with seeded weights at the real sizes, and times the heavy ones."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path


def main():
    # The packed packages come after the environment's own, here and in the processes of run.sh.
    sys.path.append(str(Path(__file__).with_name("packages")))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    parser = argparse.ArgumentParser(prog="tests/gpu/run.sh", description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses the same torch forms")
    parser.add_argument("--small", action="store_true", help="narrow models and little audio")
    parser.add_argument("only", nargs="*", help="the checks whose names start with one of these")
    given = parser.parse_args()

    import torch

    from gpu import checks, recipe, timings, training
    from gpu.bench import Bench
    from khumbu.engine.executors.gpus import gpus
    from khumbu.engine.executors.machine import cores
    from khumbu.models.device import Device, gpu

    if given.device == "cuda" and not gpus().cards:
        parser.error(gpus().why_none())
    device = gpu(gpus().cards[0]) if given.device == "cuda" else Device("cpu", tuned=False)
    torch.set_num_threads(1 if given.small else cores())
    where = torch.cuda.get_device_name(device.name) if device.is_gpu else "the CPU"
    print(f"torch {torch.__version__} on {where}, Python {sys.version.split()[0]}\n")
    print("| Check | Result | Seconds |\n|-|-|-|")
    failures, began = [], time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(device, given.small, Path(folder))
        for name, check in (checks.ALL | training.ALL | timings.ALL | recipe.ALL).items():
            if given.only and not name.startswith(tuple(given.only)):
                continue
            started = time.monotonic()
            try:
                result = check(bench)
            except Exception as error:  # time on a GPU is scarce, so the others still run
                failures.append(f"\n{name}: {traceback.format_exc()}")
                result = f"FAILED: {error!r:.200}"
            print(f"| {name} | {result} | {time.monotonic() - started:.0f} |", flush=True)
            bench.free_memory()
    print(*failures, f"\n{len(failures)} failed, in {time.monotonic() - began:.0f} s", sep="")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
