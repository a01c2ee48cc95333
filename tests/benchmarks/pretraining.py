"""Whether pre-training learns from real audio, and its loader beside MERT's dataset."""

import os
import re
import sys
from pathlib import Path

import msgspec
import numpy as np
import soundfile
import soxr

from benchmarks.measuring import run_sh, script
from support import corpora, hubert

MUSIC = Path("/usr/share/asterisk/moh")  # Debian's asterisk-moh-opsound-wav
_MODEL = "--pretrain-preset", "demo", "--single-target", "--max-sample-size", 24000
_TRAINING = *_MODEL, "--max-updates", 5000, "--nj", 1
_HELD_OUT = "macroform-cold_day.wav", "manolo_camp-morning_coffee.wav"
_BOOKS = tuple(f"mel_vq_{book}" for book in range(8))
_LOADING = {
    "text labels": {},
    ".npy labels": {"numpy_memmap_label": True},
    ".npy, normalised": {"numpy_memmap_label": True, "normalize": True},
    ".npy, mixing, 336 CQT bins": {"numpy_memmap_label": True, "cqt_loss_bin_dataloader": 336}
    | {"augmentation_effects": ["inbatch_noise_augment"], "augmentation_probs": [0.5]},
}


def _remixed_music(folder):
    """Three tracks are too few to learn from, so clips are drawn at other speeds and gains, and half of them mixed."""
    (folder / "dev").mkdir()
    for name in _HELD_OUT:
        (folder / "dev" / name).symlink_to(MUSIC / name)
    others = [soundfile.read(path)[0] for path in sorted(MUSIC.glob("*.wav")) if path.name not in _HELD_OUT]
    music, rng = np.concatenate(others), np.random.default_rng(0)

    def stretch():
        rate = 8000 * 2 ** rng.uniform(-0.6, 0.6)
        samples = music[rng.integers(len(music) - 40_000) :][:40_000]
        return soxr.resample(samples, rate, 8000)[:24_000] * 10 ** rng.uniform(-0.5, 0.3)

    for number in range(2500):
        clip = stretch() + number % 2 * rng.uniform() * stretch()
        corpora.write_audio(folder / f"train/{number}.wav", clip.clip(-1, 1), 8000)
    return folder


def _exported(inputs, recipe, folder, *options):
    corpus = "--recipe", recipe, "--corpus-dir", folder
    stages = "--stop-stage", 10, "--skip-stages", "4 6 7 8 9", "--exports", "hubert", "--codec", "mel_vq"
    run_sh(work := inputs.fresh(recipe), *corpus, *stages, "--sample-rate", 24000, *options)
    return work


def _shuffled(source, target):
    """Every frame keeps its codes, and moves to a random place in its split."""
    for split in ("train", "valid"):
        for name in _BOOKS:
            rows = hubert.text_labels(source, split, name)
            labels = np.random.default_rng(0).permutation(np.concatenate(rows).astype(int))
            hubert.write_labels(target, split, name, np.split(labels, np.cumsum(list(map(len, rows)))[:-1]), 256)
    return target


def learning(inputs):
    """Gives whether accuracy is twice the commonest label's share with the true labels, and only with them."""
    holds = True
    print("| Audio | Labels | Masked accuracy | Commonest label |\n|-|-|-|-|")
    for name, recipe, corpus in (
        ("music", "music", _remixed_music(inputs.fresh("remixed"))),
        ("speech", "mini_librispeech", inputs.corpora / "LibriSpeech"),
    ):
        work = _exported(inputs, recipe, corpus, "--export-window", 2)
        for labels, folder in (("true", ""), ("shuffled", _shuffled(work / "data/hubert", inputs.fresh("labels")))):
            output = run_sh(work, "--stage", 14, *_TRAINING, "--label-dir", folder, "--tag", labels).output
            accuracy, commonest = map(float, re.search(r"_0 is (\S+)%, where .* has (\S+)%", output).groups())
            print(f"| {name} | {labels} | {accuracy}% | {commonest}% |", flush=True)
            holds &= (accuracy >= 2 * commonest) == (labels == "true")
    return holds


def loader(inputs):
    """Gives whether ours is never the slower, and its memory stays flat as the mapped labels grow."""
    if not (os.environ.get("KHUMBU_TEST_FAIRSEQ") and os.environ.get("KHUMBU_TEST_MERT")):
        sys.exit("loader needs checkouts of fairseq and MERT, in KHUMBU_TEST_FAIRSEQ and KHUMBU_TEST_MERT")
    folder, holds = _exported(inputs, "music", MUSIC) / "data/hubert", True
    common = {
        "data": str(folder),
        "labels": _BOOKS,
        "sample_rate": 24000,
        "max_sample_size": 120_000,
        "min_sample_size": 120_000,
    }

    def load(whose, options, split="train", batches=12):
        return script("load_batches", whose, msgspec.json.encode(common | options).decode(), split, batches, cores=1)

    print("| Options | MERT's dataset | khumbu | Ratio |\n|-|-|-|-|")
    for name, options in _LOADING.items():
        batches = 2 if "cqt_loss_bin_dataloader" in options else 20
        theirs = max(
            load("mert", options | {"store_labels": stored}, batches=batches).report for stored in (False, True)
        )
        ours = load("khumbu", options, batches=20).report
        print(f"| {name} | {theirs:,.0f}x | {ours:,.0f}x | **{ours / theirs:.1f}** |", flush=True)
        holds &= ours >= theirs
    peaks = []
    root, *rows = (folder / "train.tsv").read_text().splitlines(keepends=True)
    for times in (1, 1000):
        (folder / "many.tsv").write_text(root + "".join(rows * times))
        for name in _BOOKS:
            np.save(folder / f"many.{name}.npy", np.tile(np.load(folder / f"train.{name}.npy"), (times, 1)))
        peaks.append(load("khumbu", _LOADING[".npy labels"], "many", 500).megabytes)
        size = sum(path.stat().st_size for path in folder.glob("many.*.npy"))
        print(f"\n{size / 2**20:,.0f} MB of mapped labels: peak {peaks[-1]} MB over 500 batches", end="", flush=True)
    print()
    return holds and peaks[1] <= peaks[0] + 20
