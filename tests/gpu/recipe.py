"""run.sh itself on the device, as a user types it, over a corpus of synthetic speech."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import soundfile

from gpu.bench import voice
from khumbu import places

WORDS = "one two three four five six seven eight nine ten".split()  # noqa: SIM905


def corpus(bench):
    def write(number):
        rng = np.random.default_rng(number)
        part = ("dev", "test")[number % 2] if number < bench.size(40, 4) else "train"
        (speaker := folder / part / f"{part}{number % 4}").mkdir(parents=True, exist_ok=True)
        seconds = rng.uniform(*bench.size((2, 16), (2, 3)))
        soundfile.write(speaker / f"{number}.flac", voice(seconds, 16000, number), 16000)
        (speaker / f"{number}.txt").write_text(" ".join(rng.choice(WORDS, round(seconds))))

    if not (folder := bench.folder / "corpus").exists():
        with ThreadPoolExecutor() as threads:
            list(threads.map(write, range(bench.size(440, 24))))
    return folder


def run(bench, program, *options):
    work = ["--work-dir", bench.folder / "work"]
    environment = os.environ | ({} if bench.device.is_gpu else {"KHUMBU_PLAIN_TORCH": "1"})
    command = [places.SCRIPTS.parent / program, *work, *options]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, f"{program} failed:\n{done.stdout[-1500:]}{done.stderr[-3000:]}"


def stages(bench, *names, **options):
    """With --device cuda, a stage that cannot use the GPU stops."""
    settings = options | {
        "recipe": "custom",
        "corpus_dir": corpus(bench),
        "device": "cuda" if bench.device.is_gpu else "cpu",
        "report": "false",
    }
    typed = [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)]
    seconds = []
    for name in names:
        started = time.monotonic()
        run(bench, "run.sh", *typed, "--stage", name if seconds else 0, "--stop-stage", name)
        seconds.append(f"{name} {time.monotonic() - started:.0f} s")
    return ", ".join(seconds)


def extraction(bench):
    teacher = {
        "teacher": bench.teacher("wav2vec2"),
        "embedding_layer": bench.layer("wav2vec2"),
        "max_teacher_wer": 1000,
    }
    names = "cuts", "fbank", "codec", "teacher", "quantizer", "codebooks"
    more = {"perturb_speed": "true", "num_codebooks": bench.size(8, 2), "quantizer_steps": bench.size(20, 2)}
    found = stages(bench, *names, codec_model=bench.encodec, **teacher, **more)
    run(bench, "local/validate.py")
    if bench.device.is_gpu and bench.device.has_bfloat16:
        assert "the teacher runs in bfloat16" in (bench.folder / "work/exp/log/codebooks/stage.log").read_text()
    return found


def student(bench):
    size = {"preset": bench.size("small", "demo"), "num_epochs": 2, "musan": "false"}
    return stages(bench, "fbank", "tokens", "train", "decode", token_types="char", **size)


def adapting(bench):
    found = stages(bench, "adapt", adapt=bench.teacher("wav2vec2"), adapt_epochs=2)
    assert list((bench.folder / "work/exp").glob("adapt/**/*.pt")), "no checkpoint was written"
    return found


ALL = {"run.sh, extraction": extraction, "run.sh, student": student, "run.sh, adapting": adapting}
