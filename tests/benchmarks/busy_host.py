#!/usr/bin/env python3
"""Each stage of the demo on an idle machine, and beside one busy process for each core.

    tests/benchmarks/busy_host.py [--stages 11 14]

It fails if a stage takes over 3 times as long. Twice is a fair share of the cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

RUN_SH = Path(__file__).resolve().parents[2] / "run.sh"


def seconds_of(stage, work, busy_processes=0):
    with ExitStack() as others:
        for _ in range(busy_processes):
            others.callback(others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        started = time.monotonic()
        command = [RUN_SH, "--work-dir", work, "--stage", str(stage), "--stop-stage", str(stage), "--report", "false"]
        subprocess.run([*command, "--force"], check=True, stdout=sys.stderr)
        return time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stages", type=int, nargs="+", default=range(15))
    parser.add_argument("--work-dir", help="where the demo has run, so that nothing is downloaded or compiled")
    given, worst = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder:
        work = given.work_dir or folder
        subprocess.run([RUN_SH, "--work-dir", work, "--report", "false"], check=True, stdout=sys.stderr)
        print("| Stage | Idle | Busy | Ratio |\n|-|-|-|-|")
        for stage in given.stages:
            idle, busy = seconds_of(stage, work), seconds_of(stage, work, len(os.sched_getaffinity(0)))
            print(f"| {stage} | {idle:.1f} s | {busy:.1f} s | {busy / idle:.1f} |", flush=True)
            worst = max(worst, busy / idle)
    return worst > 3


if __name__ == "__main__":
    sys.exit(main())
