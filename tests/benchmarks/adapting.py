#!/usr/bin/env python3
"""What --adapt and --missing-text gain, through run.sh with its defaults. Each name is a run of its own.

    tests/benchmarks/adapting.py FOLDER NAME... --corpora CORPORA [further options of run.sh]

CORPORA holds speechocean762/, LibriSpeech/ and GigaSpeech/. It fails if a figure is short of its floor.
"""

import argparse
import csv
import gzip
import json
import random
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import kaldialign
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).resolve().parents[2]
SPEAKERS_WITH_TEXT = 43  # an hour


def rows_of(path):
    with path.open() as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path.parent


def with_text(count=SPEAKERS_WITH_TEXT):
    """The training utterances of so many speakers."""
    rows = rows_of(given.corpora / "speechocean762/train/metadata.tsv")
    random.Random(0).shuffle(speakers := sorted({row["speaker"] for row in rows}))
    return [row for row in rows if row["speaker"] in speakers[:count]]


def accents(name, count=SPEAKERS_WITH_TEXT):
    source, transcribed = given.corpora / "speechocean762", with_text(count)
    rows = [
        (
            source / part / row["path"],
            row["text"] if part != "train" or row in transcribed else "",
            row["speaker"],
            part,
        )
        for part in ("train", "dev", "test")
        for row in rows_of(source / part / "metadata.tsv")
    ]
    return write_table(given.folder / name / "corpus/table.tsv", [("path", "text", "speaker", "set"), *rows])


def run(corpus, *options):
    work = "--recipe", "custom", "--corpus-dir", corpus, "--work-dir", corpus.parent / "work", "--report", "false"
    with (corpus.parent / "run.log").open("a") as log:
        subprocess.run(list(map(str, [ROOT / "run.sh", *work, *more, *options])), stdout=log, stderr=log, check=True)
    return corpus.parent / "work"


def adapted(corpus, *options, model=None):
    """Test's WER before and after, if there is a test set."""
    work = run(corpus, "--adapt", model or given.model, "--stop-stage", "adapt", *options)
    print(results := (work / "exp/adapt/RESULTS.md").read_text(), flush=True)
    return [float(rate) for row in re.findall(r"\| test \| ([\d.]+)%.*?\| ([\d.]+)%", results) for rate in row]


def wer(pairs):
    counts = [kaldialign.edit_distance(meant.upper().split(), said.upper().split()) for meant, said in pairs]
    return 100 * sum(each["total"] for each in counts) / sum(each["ref_len"] for each in counts)


def hour():
    """wav2vec2 on an hour with text"""
    before, after = adapted(accents("hour"), "--missing-text", "keep")
    return after <= 0.65 * before


def whisper():
    """whisper-tiny on that hour"""
    before, after = adapted(accents("whisper"), "--missing-text", "keep", model="openai/whisper-tiny")
    return after <= 0.75 * before


def forgetting():
    """that wav2vec2 on LibriSpeech's test-clean, before and after"""
    texts = {
        path.with_name(f"{line.split()[0]}.flac"): line.partition(" ")[2]
        for path in sorted(given.corpora.glob("LibriSpeech/test-clean/*/*/*.trans.txt"))
        for line in path.read_text().splitlines()
    }
    original = given.model if Path(given.model).is_dir() else Path(hf_hub_download(given.model, "config.json")).parent
    for model in (original, (work := given.folder / "hour/work") / "exp/adapt/model"):
        command = [ROOT / "local/transcribe.py", "--work-dir", work, "--model", model, *texts]
        said = [line.split("\t")[1] for line in subprocess.check_output(command, text=True).splitlines()]
        print(f"{model}: WER {wer(zip(texts.values(), said, strict=True)):.2f}%")
    return True


def rounds():
    """its labels of the other 1.9 hours, and a second round with them"""
    _, first = adapted(corpus := accents("rounds"), "--missing-text", "label", "--adapt-rounds", "1")
    truth = {Path(row["path"]).name: row["text"] for row in with_text(None)}
    (manifest,) = corpus.parent.glob("work/data/adapt/*cuts_train.jsonl.gz")
    with gzip.open(manifest) as lines:
        labels = sorted(
            (-own["custom"]["confidence"], truth[Path(cut["recording"]["sources"][0]["source"]).name], own["text"])
            for cut in map(json.loads, lines)
            if (own := cut["supervisions"][0]).get("custom", {}).get("text_source", "given") != "given"
        )
    whole, half = (wer(each[1:] for each in some) for some in (labels, labels[: len(labels) // 2]))
    print(f"{len(labels)} labels have a WER of {whole:.2f}%, and the more confident half {half:.2f}%", flush=True)
    _, second = adapted(corpus, "--missing-text", "label", "--adapt-rounds", "2")
    return half <= 2 / 3 * whole and second <= first


def all_text():
    """wav2vec2 on all 2.9 hours, with their true text"""
    return bool(adapted(accents("all-text", None)))


def french():
    """the English wav2vec2 on Asterisk's French prompts"""
    if not (corpus := given.folder / "french/corpus").exists():
        from support.long_recordings import prompts

        corpus.mkdir(parents=True)
        for path, text in prompts("fr"):
            Path(shutil.copy(path, corpus)).with_suffix(".txt").write_text(text)
    adapted(corpus, "--language", "fr")
    return True


def partly_transcribed(name):
    """GigaSpeech/ as a table, in which the first hour of XL has text."""
    rows, seconds = [("path", "start", "end", "speaker", "set", "text")], 0
    for audio in json.loads((given.corpora / "GigaSpeech/GigaSpeech.json").read_text())["audios"]:
        for each in audio["segments"]:
            part = next((own for own in ("dev", "test") if f"{{{own.upper()}}}" in each["subsets"]), "train")
            if text := " ".join(re.sub("<[A-Z]+>", "", each["text_tn"]).split()):
                seconds += each["end_time"] - each["begin_time"] if part == "train" else 0
                span = given.corpora / "GigaSpeech" / audio["path"], each["begin_time"], each["end_time"]
                rows.append((*span, audio["aid"], part, text if part != "train" or seconds <= 3600 else ""))
    return write_table(given.folder / name / "corpus/table.tsv", rows)


def student(name, *options):
    common = (
        "--token-types",
        "char",
        "--musan",
        "false",
        "--checkpoint",
        "best",
        "--num-epochs",
        "8",
        "--make",
        "student",
    )
    print((run(partly_transcribed(name), *common, *options) / "exp/asr/RESULTS.md").read_text(), flush=True)
    return True


def plain():
    """a student of one hour of GigaSpeech/ with text, until it gets no better on dev"""
    longer = "--num-epochs", "23", "--lr-decay", "0.974"  # its epochs are a fifth as long, and dev's best is the 14th
    return student("plain", "--missing-text", "keep", "--codebook-loss-scale", "0", *longer)


def distilled():
    """the same with the indexes of all 5.3 hours"""
    return student(
        "distilled",
        "--missing-text",
        "keep",
        "--teacher",
        given.model,
        "--embedding-layer",
        "9",
        "--num-utts",
        "500",
        "--make",
        "indexes student",
    )


def labelled():
    """the same with the teacher's labels of the other hours, and no indexes"""
    return student("labelled", "--missing-text", "label", "--transcriber", given.model, "--codebook-loss-scale", "0")


def trainer(updates=None):
    """transformers' Trainer on the hour: test's WER after each of three epochs"""
    from benchmarks.trainer import fine_tune

    source = given.corpora / "speechocean762"
    train = [(source / "train" / row["path"], row["text"]) for row in with_text()]
    test = [(source / "test" / row["path"], row["text"]) for row in rows_of(source / "test/metadata.tsv")]
    fine_tune(given.model, given.folder / "trainer", train, test, wer, updates)
    return True


trainer_time = partial(trainer, 6)
trainer_time.__doc__ = "the time of its epoch, from a few updates"
RUNS = [hour, whisper, forgetting, rounds, all_text, french, plain, distilled, labelled, trainer]
RUNS = {each.__name__.replace("_", "-"): each for each in RUNS} | {"trainer-time": trainer_time}

if __name__ == "__main__":
    sys.path[:0] = str(ROOT / "tests"), str(ROOT / "local")
    listed = "".join(f"\n  {name:14}{each.__doc__}" for name, each in RUNS.items())
    parser = argparse.ArgumentParser(description=__doc__ + listed, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("names", nargs="+", choices=RUNS, metavar="NAME")
    parser.add_argument("--corpora", type=lambda name: Path(name).resolve(), required=True)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    given, more = parser.parse_known_args()
    sys.exit(sum(not RUNS[name]() for name in given.names) > 0)
