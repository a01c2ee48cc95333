"""The commands that have no peer in the other benchmarks, as users type them, on one core and three corpora."""

import itertools
import sys

import soundfile

from benchmarks.measuring import ROOT, run_sh, timed
from khumbu.manifests import Supervision, mono_recording
from khumbu.storage import jsonl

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


def _corpus(inputs, count, seconds=None):
    """Real clips, or their first seconds, as lhotse manifests. Words get even times, so that every export has work."""
    corpus, clips, recordings, supervisions = inputs.fresh("corpus"), inputs.clips(), [], []
    lines = (line for path in clips[0].parents[2].rglob("*.trans.txt") for line in path.read_text().splitlines())
    texts, lengths = dict(line.split(" ", 1) for line in lines), {}
    for clip in clips[:count]:
        samples = soundfile.read(clip)[0][: seconds and 16000 * seconds]
        soundfile.write(corpus / clip.name, samples, 16000)
        lengths[clip] = len(samples)
    for number, clip in zip(range(count), itertools.cycle(lengths), strict=False):
        (path := corpus / f"u{number}.flac").hardlink_to(corpus / clip.name)
        recordings.append(recording := mono_recording(path.stem, str(path), 16000, lengths[clip]))
        words = texts[clip.stem].split()[: seconds and 3 * seconds]
        step = recording.duration / len(words)
        times = {"word": [(word, place * step, step, None) for place, word in enumerate(words)]}
        own = path.stem, path.stem, 0, recording.duration, 0, " ".join(words)
        supervisions.append(Supervision(*own, speaker=f"s{number // 50}", alignment=times))
    jsonl.write(corpus / "recordings.jsonl.gz", recordings)
    jsonl.write(corpus / "supervisions.jsonl.gz", supervisions)
    return "--recipe", "custom", "--corpus-dir", corpus, "--dev-fraction", 0


def commands(inputs):
    corpora, rows = {"10 clips": (10,), "300 clips": (300,), "20,000 x 1 s": (20_000, 1)}, {}
    for count, *seconds in corpora.values():
        options = _corpus(inputs, round(count * inputs.scale), *seconds)
        run_sh(work := inputs.fresh("work"), *options, "--codec", "mel_vq", "--stop-stage", 5)
        for command, timing in _commands(work, bool(seconds)):
            rows.setdefault(command, []).append(f"{timing.seconds:.1f} s")
    print(f"| Command | {' | '.join(corpora)} |\n|-{'|-' * len(corpora)}|")
    for command, cells in rows.items():
        print(f"| {command} | {' | '.join(cells)} |")
    return True
