#!/usr/bin/env python3
"""The teacher and EnCodec beside transformers, on the same clips and one core.

    tests/benchmarks/models_on_one_core.py FOLDER_OF_FLAC_FILES [--clips 8]

transformers' teacher is cut down to the same layers. EnCodec has the full size, and seeded weights.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "local"), str(ROOT / "tests")]
TEACHER, LAYER = "facebook/wav2vec2-base-960h", 9


def timed(function, clips):
    function(clips[:1])
    started = time.monotonic()
    return function(clips), time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clips", type=int, default=8)
    arguments = parser.parse_args()

    from khumbu.executors.machine import WORKER_VARIABLES

    if not WORKER_VARIABLES.items() <= os.environ.items():  # both sides get a worker's threads and allocator
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | WORKER_VARIABLES)

    import numpy as np
    import soundfile
    import soxr
    import torch
    import transformers

    from khumbu.codec.encodec import Encodec
    from khumbu.distill.teacher import Teacher
    from support import models

    torch.set_grad_enabled(False)
    paths = sorted(arguments.folder.rglob("*.flac"))[: arguments.clips]
    read = [soundfile.read(path, dtype="float32") for path in paths]
    clips, clips_24k = ([soxr.resample(samples, rate, new) for samples, rate in read] for new in (16000, 24000))
    seconds = sum(map(len, clips)) / 16000

    def report(name, ours, theirs, check):
        print(f"| {name} | {seconds / theirs:.1f}x | {seconds / ours:.1f}x | {theirs / ours:.2f} | {check} |")

    print(f"{seconds:.0f} s of audio\n\n| Model | transformers | khumbu | Ratio | Result |\n|-|-|-|-|-|")
    peer = transformers.Wav2Vec2Model.from_pretrained(TEACHER, num_hidden_layers=LAYER).eval()
    prepare = transformers.Wav2Vec2FeatureExtractor.from_pretrained(TEACHER)
    teacher = Teacher(Path(transformers.utils.cached_file(TEACHER, "config.json")).parent, LAYER)
    ours, our_time = timed(teacher.batch, clips)
    theirs, their_time = timed(
        lambda some: [peer(**prepare(x, sampling_rate=16000, return_tensors="pt"))[0][0].numpy() for x in some], clips
    )
    apart = np.abs(np.concatenate(ours) - np.concatenate(theirs)).max()
    report(f"teacher, layer {LAYER}", our_time, their_time, f"within {apart:.0e}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = models.save_encodec(Path(scratch), np.concatenate(clips_24k)[: 20 * 24000])
        codec = transformers.EncodecModel.from_pretrained(folder).eval()
        ours, our_time = timed(Encodec(folder).batch, clips_24k)
        theirs, their_time = timed(
            lambda some: [codec.encode(torch.tensor(x)[None, None], bandwidth=6.0)[0][0, 0].T.numpy() for x in some],
            clips_24k,
        )
    equal = np.concatenate([a == b[: len(a)] for a, b in zip(ours, theirs, strict=True)]).mean()
    report("EnCodec, 6 kbps", our_time, their_time, f"{equal:.2%} of codes equal")
    sys.exit(int(apart > 1e-3 or equal < 0.995))


if __name__ == "__main__":
    main()
