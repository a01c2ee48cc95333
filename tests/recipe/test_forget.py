"""local/forget.py and local/clean.py leave nothing of audio that has been withdrawn, in any byte."""

import os
import signal
import subprocess
import sys

import pytest

from support import corpora
from support.bytes_search import files_with
from support.corpora import TRAIN
from support.driving import ROOT, assert_same_arrays, environment, wait_for

FOLDERS = "fbank", "vq_fbank_layer2_cb2"
THEIRS = {"7777-1-0001": "ZEBRAS QUIETLY JUGGLE MARMALADE", "7777-1-0002": "XYLOPHONES OUTWIT KANGAROOS"}


def traces_of(recipe, corpus):
    """Their ids and words, a piece of each of their files, and pieces of their arrays as they are stored."""
    found = [
        word.encode()
        for name, text in THEIRS.items()
        for each in (name, *text.split())
        for word in (each, each.lower())
    ]
    found += [path.read_bytes()[9000:9040] for path in (corpus / TRAIN / "7777").rglob("*.flac")]
    for cut in recipe.cuts(FOLDERS[1]):
        if cut.id.startswith("7777-"):
            with open(cut.features.storage_path, "rb") as archive:
                archive.seek(int(cut.features.storage_key.split(",")[0]) + 200)
                found.append(archive.read(40))
            found.append(cut.load_codebook_indexes().tobytes())
    return found


def others(recipe):
    return [{k: v for k, v in recipe.arrays(each).items() if not k.startswith("7777-")} for each in FOLDERS]


@pytest.fixture
def with_them(finished, corpus):
    for number, (name, text) in enumerate(THEIRS.items()):
        corpora.add_utterance(corpus, name, corpora.noise(32000, number), text)
    finished.run("--num-mel-bins", "40", "--vocab-size", "60", "--stop-stage", "6")
    (finished.work / "corrections.tsv").write_text("id\ttext\n7777-1-0002\tXYLOPHONES OUTWIT THE KANGAROOS\n")
    finished.run(
        "--num-mel-bins",
        "80",
        "--vocab-size",
        "50",
        "--make",
        "fbank codes phonemes indexes parquet shar kaldi",
        "--report",
        "true",
    )
    return finished


def test_a_speaker_is_forgotten_though_the_first_try_is_killed(with_them, corpus):
    recipe, traces, before = with_them, traces_of(with_them, corpus), others(with_them)
    assert all(files_with(recipe.work, [each]) for each in traces if not each.islower())
    untouched, own_files = recipe.outputs(), sorted(corpus.rglob("*"))
    listed = recipe.script("forget.py", "--speaker", "7777")
    assert "would be removed: 7777-1-0001, 7777-1-0002" in listed.stdout, listed.stderr
    assert recipe.outputs() == untouched

    command = [sys.executable, ROOT / "local/forget.py", "--work-dir", recipe.work, "--speaker", "7777", "--yes"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment(), start_new_session=True) as killed:
        wait_for(lambda: "7777-1-0001" not in recipe.records("cuts") or killed.poll() is not None)
        os.killpg(killed.pid, signal.SIGKILL)
    assert killed.returncode == -signal.SIGKILL
    receipt = recipe.script("forget.py")
    assert receipt.returncode == 0 and "still mentioned in: none" in receipt.stdout, receipt.stdout + receipt.stderr
    assert "7777-1-0001.flac" in receipt.stdout and "bpe.model" in receipt.stdout
    assert files_with(recipe.work, traces) == [] and sorted(corpus.rglob("*")) == own_files
    for ours, theirs in zip(others(recipe), before, strict=True):
        assert_same_arrays(ours, theirs)
    assert recipe.script("validate.py").returncode == 0 and "real time" not in recipe.run()

    # It stays out, under another name too.
    (corpus / TRAIN / "7777/1/7777-1-0001.flac").rename(corpora.add_utterance(corpus, "8888-1-0001", None))
    recipe.run("--stop-stage", "3")
    assert not [name for name in recipe.records("cuts") if name.startswith(("7777-", "8888-"))]


@pytest.mark.long
def test_cleaning_leaves_nothing_of_audio_that_has_left_the_corpus(with_them, corpus):
    recipe, before = with_them, others(with_them)
    traces = [each for each in traces_of(recipe, corpus) if not each.isalpha()]
    for name in THEIRS:
        corpora.remove_utterance(corpus, name)
    (recipe.work / "corrections.tsv").unlink()
    recipe.run()
    recipe.clean()
    assert files_with(recipe.work, traces) == []
    for ours, theirs in zip(others(recipe), before, strict=True):
        assert_same_arrays(ours, theirs)
    assert "real time" not in recipe.run()
