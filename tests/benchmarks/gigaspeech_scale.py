#!/usr/bin/env python3
"""Time and memory of stages 1-3, with speed copies, on generated GigaSpeech.json files of growing size.

    tests/benchmarks/gigaspeech_scale.py [--segments 200000 2000000] [--folder DIR] [--beside CHECKOUT]

It fails if a size takes 1 GB of memory or more, or if time grows over 1.2 times as fast as the size.
With --beside, another checkout runs at the same time, each on a core of its own, so that the host's drift is the
same for both. This one may then be at most a tenth slower.
The recordings are links to one silent Opus file, so reading it costs no disk.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SEGMENTS_A_RECORDING = 217  # as in XL, whose segments last 4.3 s on average
RECORDING_SECONDS = 1200
SILENCE = f"""
import sys, numpy, soundfile
soundfile.write(sys.argv[1], numpy.zeros({RECORDING_SECONDS} * 16000, "int16"), 16000, format="OGG", subtype="OPUS")
"""


def generate(folder, count):
    folder.mkdir(exist_ok=True)
    subprocess.run([sys.executable, "-c", SILENCE, silence := folder / "silence.opus"], check=True)
    rng = random.Random(0)
    words = ["".join(rng.choices("ETAOINSHRDLUCMFWYP", k=rng.randint(1, 8))) for _ in range(20_000)]
    words += ["<COMMA>", "<PERIOD>"] * 1000
    with (folder / "GigaSpeech.json").open("w") as file:
        file.write('{"dataset": "GigaSpeech", "audios": [\n')
        for number, first in enumerate(range(0, count, SEGMENTS_A_RECORDING)):
            aid, segments = f"POD{number:010d}", []
            for place in range(min(SEGMENTS_A_RECORDING, count - first)):
                begin = round(place * 5.5 + rng.random() / 5, 2)
                text = " ".join(rng.choices(words, k=14))
                segments.append(
                    {"sid": f"{aid}_S{place:07d}", "speaker": "N/A", "begin_time": begin}
                    | {"end_time": round(begin + rng.uniform(3.4, 5.2), 2), "text_raw": text.lower()}
                    | {"text_tn": text, "subsets": ["{XL}"]}
                )
            path = folder / f"audio/podcast/P{number // 100:04d}/{aid}.opus"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(silence)
            audio = {"aid": aid, "path": str(path.relative_to(folder)), "duration": RECORDING_SECONDS}
            audio |= {"sample_rate": 16000, "channels": 1}
            file.write(",\n" * bool(number) + json.dumps(audio | {"subsets": ["{XL}"], "segments": segments}))
        file.write("\n]}\n")


def measure(checkout, *options):
    """Seconds, and the peak megabytes of the largest process. This script stays small, as children inherit its peak."""
    started = time.monotonic()
    process = subprocess.Popen(
        [checkout / "run.sh", *options], stdout=sys.stderr, env=os.environ | {"KHUMBU_PYTHON": sys.executable}
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("run.sh failed")
    return time.monotonic() - started, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def run_stages(checkout, corpus, work, cores):
    """The seconds and megabytes of stages 1-3, and the seconds of --status and of an idle rerun."""
    os.sched_setaffinity(0, cores)  # of this thread, and of what it starts
    sets = "--train-sets", "XL", "--dev-sets", "", "--test-sets", ""
    measure(checkout, "--recipe", "gigaspeech", "--corpus-dir", corpus, "--work-dir", work, *sets, "--stop-stage", "0")
    seconds, megabytes = measure(checkout, "--work-dir", work, "--stage", "1", "--stop-stage", "3")
    status, idle = (measure(checkout, "--work-dir", work, *more)[0] for more in (["--status"], ["--stop-stage", "3"]))
    shutil.rmtree(work)
    return seconds, megabytes, status, idle


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--segments", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--folder", help="where to work; XL's 8,282,988 segments need about 20 GB")
    parser.add_argument("--beside", type=Path, help="a checkout of another version, such as the last release")
    arguments = parser.parse_args()
    cores = os.sched_getaffinity(0)
    sides = {ROOT: {min(cores)}, arguments.beside: {max(cores)}} if arguments.beside else {ROOT: cores}
    costs, is_within = [], True
    print("| Segments | Checkout | Stages 1-3 | Peak memory | `--status` | Idle rerun |\n|-|-|-|-|-|-|")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        corpus = Path(scratch).resolve() / "corpus"
        for count in arguments.segments:
            generate(corpus, count)
            with ThreadPoolExecutor() as threads:
                runs = {
                    checkout: threads.submit(run_stages, checkout, corpus, corpus.with_name(f"work{min(own)}"), own)
                    for checkout, own in sides.items()
                }
            totals = {}
            for checkout, run in runs.items():
                seconds, megabytes, status, idle = run.result()
                cells = f"{count:,} | {checkout.name} | {seconds:.1f} s | {megabytes} MB"
                print(f"| {cells} | {status:.1f} s | {idle:.1f} s |", flush=True)
                totals[checkout] = seconds
                is_within &= megabytes < 1000
            costs.append(totals[ROOT] / count)
            if arguments.beside:
                print(f"| | ratio | {(ratio := totals[ROOT] / totals[arguments.beside]):.3f} | | | |", flush=True)
                is_within &= ratio <= 1.1
            shutil.rmtree(corpus)
    print(f"\nThe time for a segment is at most {max(costs) / costs[0]:.2f} times that at the first size.")
    sys.exit(max(costs) > 1.2 * costs[0] or not is_within)


if __name__ == "__main__":
    main()
