"""The commands that have no peer in the other benchmarks, as users type them, on one core and three corpora."""

import sys

from benchmarks.growth import own_corpus
from benchmarks.inputs import NO_HELD_OUT
from benchmarks.measuring import ROOT, run_sh, timed

EXPORTS = "kaldi", "hubert", "shar", "webdataset", "parquet", "ljspeech", "nemo", "ctm", "rttm", "textgrid", "srt"
SCORES = "snr", "loudness", "clipping", "bandwidth", "speaking_rate", "speech_share"
WITH_LARGE_MODELS = "dnsmos", "other_voice"  # which are left out for the many short clips
BATCHES = """
import sys, khumbu
for batch in khumbu.batches(sys.argv[1], "train", fields=sys.argv[2:], max_duration=200):
    pass
"""


def _commands(work, has_many):
    def stage(name, *options):
        return run_sh(work, "--stage", name, "--stop-stage", name, *options, cores=1)

    yield "phonemes and BPE (stage 6)", stage(6)
    for name in EXPORTS:
        yield f"`--exports {name}`", stage(10, "--exports", name, *(["--label-sets", "codec"] * (name == "hubert")))
    for fields in ("fbank phonemes", "codes", "audio"):
        yield f"`khumbu.batches` of {fields}", timed(sys.executable, "-c", BATCHES, work, *fields.split(), cores=1)
    yield "`--status`", run_sh(work, "--status", cores=1)
    yield "`validate.py`", timed(sys.executable, ROOT / "local/validate.py", "--work-dir", work, cores=1)
    for name in (*SCORES, *(() if has_many else WITH_LARGE_MODELS)):
        yield f"`--scores {name}`", stage("scores", "--scores", name)


def commands(inputs):
    def librispeech(minutes):
        return "--recipe", "mini_librispeech", "--corpus-dir", inputs.librispeech(minutes * inputs.scale), *NO_HELD_OUT

    corpora = {
        "2 min": lambda: librispeech(2),
        "60 min": lambda: librispeech(60),
        "20,000 x 1 s": lambda: own_corpus(inputs, round(20_000 * inputs.scale), 1),
    }
    rows = {}
    for name, corpus in corpora.items():
        run_sh(work := inputs.fresh("work"), *corpus(), "--codec", "mel_vq", "--stop-stage", 5)
        for command, timing in _commands(work, " x " in name):
            rows.setdefault(command, []).append(f"{timing.seconds:.1f} s")
    print(f"| Command | {' | '.join(corpora)} |\n|-{'|-' * len(corpora)}|")
    for command, cells in rows.items():
        print(f"| {command} | {' | '.join(cells)} |")
    return True
