"""Small corpora, made on the spot."""

import csv
from pathlib import Path

import numpy as np
import soundfile
import soxr

from support.driving import Recipe

TRAIN, DEV = "train-clean-5", "dev-clean-2"


def spoken_corpus(folder):
    Recipe(folder / "demo").run("--stop-stage", "0", "--demo-utterances", "20", "--test-sets", "")
    corpus = folder / "LibriSpeech"
    corpus.mkdir()
    for source, target in (("train", TRAIN), ("dev", DEV)):
        (folder / "demo/download/synthetic" / source).rename(corpus / target)
    return corpus


def speech(corpus, rate, seconds):
    """The corpus's utterances end to end, repeated if need be."""
    joined = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in sorted(corpus.rglob("*.flac"))])
    return np.resize(soxr.resample(joined, 16000, rate), round(seconds * rate))


def noise(num_samples, seed=0, level=0.1):
    return np.random.default_rng(seed).normal(0, level, num_samples).astype(np.float32)


def add_utterance(corpus, name, samples, text="HELLO WORLD", rate=16000, suffix=".flac", set_name=TRAIN, **writing):
    """With `samples` or `text` None, that half is left out."""
    speaker, chapter, _ = name.split("-", 2)
    folder = Path(corpus, set_name, speaker, chapter)
    folder.mkdir(parents=True, exist_ok=True)
    if samples is not None:
        soundfile.write(folder / f"{name}{suffix}", samples, rate, **writing)
    if text is not None:
        with (folder / f"{speaker}-{chapter}.trans.txt").open("a", encoding="utf-8") as transcript:
            transcript.write(f"{name} {text}\n")
    return folder / f"{name}{suffix}"


def remove_utterance(corpus, name, set_name=TRAIN):
    (audio,) = Path(corpus, set_name).rglob(f"{name}.flac")
    audio.unlink()
    (transcript,) = audio.parent.glob("*.trans.txt")
    lines = transcript.read_text().splitlines(keepends=True)
    transcript.write_text("".join(line for line in lines if not line.startswith(f"{name} ")))


def custom_recipe(corpus, *options):
    return Recipe(
        Path(corpus).parent / "work", "--recipe", "custom", "--corpus-dir", corpus, "--dev-fraction", "0", *options
    )


def write_audio(path, samples, rate=16000, **writing):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **writing)
    return path


def recipe_for(corpus, *options):
    """mini_librispeech on a corpus that has only the training set."""
    work = Path(corpus).parent / "work"
    return Recipe(work, "--recipe", "mini_librispeech", "--corpus-dir", corpus, "--dev-sets", "", *options)


def awkward_recipe(folder):
    """Ids, speakers, texts and a path that Kaldi cannot take as they are."""
    rows = [("z 1", "a b", "$(touch hacked)"), ("b", "a", "B"), ("c", "a-b", "C"), ("a", "", "D"), ("r", "a", "<s> E")]
    lines = ["id,path,speaker,text"]
    for name, speaker, text in rows:
        path = write_audio(folder / "corpus" / f"{text if text[0] == '$' else name}.wav", noise(8000))
        lines.append(f"{name},{path.name},{speaker},{text}")
    (folder / "corpus/table.csv").write_text("\n".join(lines))
    return custom_recipe(folder / "corpus", "--max-reject-rate", "0.5")


def table_corpus(folder, rows):
    """A clip of noise, u0.wav and on, for each row of a table. The clips that are there stay."""
    for number in range(len(rows)):
        if not (path := folder / f"u{number}.wav").exists():
            write_audio(path, noise(24000, number))
    with (folder / "metadata.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, ["path", "set", *(name for name in rows[0] if name != "set")])
        table.writeheader()
        table.writerows({"path": f"u{number}.wav", "set": "train"} | row for number, row in enumerate(rows))
    return folder
