#!/usr/bin/env python3
"""The memory and time of giving a custom table's utterances their sets, at first and again after some are added.

    tests/benchmarks/dividing.py [--utterances 3000000] [--no-speakers]

Each utterance is a file of its own. The listing and the fingerprints are generated, so no audio is read; the task is
stage 1's own, in a process of its own. It fails at 500 MB.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "local"))

import msgspec

from khumbu.engine.job import peak_megabytes
from khumbu.engine.work_dir import WorkDir

A_SHARD = 2000


def generate(root, count, has_speakers):
    from khumbu.audio.fingerprint import Fingerprints, Print
    from khumbu.audio.sketch import Place
    from khumbu.corpora.checked import Checked
    from khumbu.corpora.corpus import Segment
    from khumbu.corpora.listed import Listed
    from khumbu.storage import jsonl, packs

    rng, shards, place = random.Random(0), [], Place(*[1] * len(Place._fields))
    with (root / "listing").open("wb") as pack:
        for first in range(0, count, A_SHARD):
            listed, checked = [], []
            for number in range(first, first + A_SHARD):
                segment = Segment(name := f"clip_{number}", text=f"text {number}")
                segment.speaker = f"s{number // 300}" if has_speakers else None
                listed.append(Listed(name, f"clips/{name}.wav", 1, segments=[segment]))
                prints = Fingerprints(f"{number:x}", Print(rng.randbytes(64), rng.randbytes(64), 2, 1), [], place)
                checked.append(Checked(name, sampling_rate=16000, num_samples=64000, fingerprints=prints))
            jsonl.write(root / (results := f"{first}.jsonl.gz"), checked)
            shards.append((packs.append(pack, jsonl.encode_all(listed)), results))
    (root / "shards").write_bytes(msgspec.json.encode(shards))


def divide(root, share):
    from khumbu.corpora.corpus import Division, Quota
    from khumbu.corpora.steps import division
    from khumbu.corpora.steps.listing import Part

    shards = msgspec.json.decode((root / "shards").read_bytes())
    params = {"parts": [Part("", "listing", shards[: round(share * len(shards))], "")], "searches": True}
    params["division"], started = Division((Quota(0.05),), by_utterance=False), time.monotonic()
    job = SimpleNamespace(work=WorkDir(root, "custom"), settings={"seed": 0}, facts={}, task=SimpleNamespace())
    job.task.params, job.param, job.output = params, lambda name, _: params[name], lambda path: root / path.name
    division.divide(job)
    print(f"{job.facts['sets']}: {time.monotonic() - started:.0f} s, {peak_megabytes()} MB", flush=True)
    sys.exit(peak_megabytes() >= 500)


def apart(function, *arguments):
    (process := multiprocessing.Process(target=function, args=arguments)).start()
    process.join()
    return process.exitcode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--utterances", type=int, default=3_000_000)
    parser.add_argument("--no-speakers", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        steps = (generate, given.utterances, not given.no_speakers), (divide, 0.99), (divide, 1)
        sys.exit(max(apart(function, Path(folder), *more) for function, *more in steps))
