#!/usr/bin/env python3
"""Time and memory of stages 0 and 1 on a corpus in parallel folders, wav/spk/001.wav with txt/spk/001.txt.

    tests/benchmarks/many_files.py [--files 20000 200000] [--folder DIR]

Each clip is a quarter second of noise of its own, and a dev set is held out, so all are searched for copies.
It fails if time grows over 1.2 times as fast as the count.
"""

import argparse
import random
import sys
import tempfile
import wave
from pathlib import Path

from gigaspeech_scale import ROOT, measure

CLIPS_A_SPEAKER = 20  # so many speakers share each file name


def generate(corpus, count):
    rng = random.Random(0)
    for number in range(count):
        speaker, clip = divmod(number, CLIPS_A_SPEAKER)
        audio, text = (corpus / f"{kind}/s{speaker}/{clip:03d}.{kind}" for kind in ("wav", "txt"))
        for path in () if clip else (audio, text):
            path.parent.mkdir(parents=True)
        with wave.open(str(audio), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(rng.randbytes(4000))
        text.write_text(f"This is clip {clip} of speaker {speaker}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--folder", help="where to work")
    arguments = parser.parse_args()
    costs = []
    print("| Clips | Stages 0-1 | Peak memory | Idle rerun |\n|-|-|-|-|")
    for count in arguments.files:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            generate(corpus := Path(scratch, "corpus"), count)
            options = (
                "--recipe",
                "custom",
                "--corpus-dir",
                corpus,
                "--work-dir",
                Path(scratch, "work"),
                "--stop-stage",
                "1",
            )
            (seconds, megabytes), (idle, _) = measure(ROOT, *options), measure(ROOT, *options)
        print(f"| {count:,} | {seconds:.1f} s | {megabytes} MB | {idle:.1f} s |", flush=True)
        costs.append(seconds / count)
    sys.exit(max(costs) > 1.2 * costs[0])


if __name__ == "__main__":
    main()
