"""Each stage's time and memory on more audio, on one long recording, and on many short ones."""

import soundfile

from benchmarks.inputs import NO_HELD_OUT
from benchmarks.measuring import run_sh
from khumbu.recipe.finding import built_in
from support import models

_STAGES = range(10)
_NUM_UTTS = 40


def _own_corpus(inputs, clips, seconds):
    corpus, samples = inputs.fresh("own"), inputs.speech(min(clips, 1000) * seconds).reshape(min(clips, 1000), -1)
    for number in range(clips):
        path = corpus / f"{number // 1000}" / f"{number % 1000}.flac"
        path.parent.mkdir(exist_ok=True)
        if number < 1000:
            soundfile.write(path, samples[number], 16000)
        else:
            path.symlink_to(corpus / "0" / path.name)
        path.with_suffix(".txt").write_text(" ".join(["ONE SECOND OF SPEECH"] * round(seconds)))
    return "--recipe", "custom", "--corpus-dir", corpus, "--dev-fraction", 0


def growth(inputs, real_models):
    """Gives whether ten times the audio took at most 12 times the time, and 1.25 times the memory and 50 MB."""

    def librispeech(minutes):
        return "--recipe", "mini_librispeech", "--corpus-dir", inputs.librispeech(minutes * inputs.scale), *NO_HELD_OUT

    corpora = {
        "20 min": lambda: librispeech(20),
        "200 min": lambda: librispeech(200),
        "one hour, whole": lambda: _own_corpus(inputs, 1, 3600 * inputs.scale),
        "20,000 x 1 s": lambda: _own_corpus(inputs, round(20_000 * inputs.scale), 1),
    }
    chosen = "--codec-model", inputs.encodec()
    if not real_models:
        # The narrower the models, the more plainly any cost of the recipe's own shows.
        teacher = models.save_teacher(inputs.fresh("teacher"), models.make_teacher(hidden_size=64, conv_dim=(32,) * 7))
        codec = inputs.encodec("narrow-encodec", num_filters=8, hidden_size=32)
        chosen = "--teacher", teacher, "--embedding-layer", 2, "--codec-model", codec
    results = {}
    for name, corpus in corpora.items():
        work, options = inputs.fresh("work"), (*corpus(), *chosen, "--num-utts", _NUM_UTTS, "--device", inputs.device)
        results[name] = [run_sh(work, *options, "--stage", number, "--stop-stage", number) for number in _STAGES]
    print(f"| Stage | {' | '.join(results)} |\n|-{'|-' * len(results)}|")
    infos = [stage.info for stage in built_in().stages.values() if stage.info.number is not None]
    for info, *timings in zip(infos, *results.values(), strict=False):
        print(
            f"| {info.number} {info.name} |", " | ".join(f"{t.seconds:.1f} s, {t.megabytes} MB" for t in timings), "|"
        )
    pairs = zip(results["20 min"], results["200 min"], strict=True)
    return all(b.seconds <= 12 * a.seconds and b.megabytes <= 1.25 * a.megabytes + 50 for a, b in pairs)
