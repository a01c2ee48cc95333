"""Stage 10's data/hubert/. tests/interop has fairseq's and MERT's own datasets on it."""

import subprocess
import sys

import numpy as np
import soundfile

from support import corpora, hubert
from support.corpora import DEV, TRAIN
from support.driving import ROOT, rewritten


def check(folder):
    return subprocess.run([sys.executable, ROOT / "local/check_hubert_data.py", folder], capture_output=True, text=True)


def assert_labels(folder, split, name, expected):
    text, padded = hubert.text_labels(folder, split, name), np.load(folder / f"{split}.{name}.npy")
    symbols = (folder / f"dict.{name}.txt").read_text().split()[::2]
    assert text == [list(map(str, row)) for row in expected]
    assert [[symbols[k - 4] for k in row if k >= 4] for row in padded] == text and set(padded[padded < 4]) <= {-1}


def test_bad_clips_are_in_no_file_and_line_i_is_row_i(tmp_path, tiny_encodec):
    corpus = tmp_path / "corpus"
    for number in range(12):
        rate, samples = 44100 if number == 5 else 16000, 100 if number == 3 else 30000 + 1111 * number
        path = corpora.add_utterance(corpus, f"1-1-{number:02d}", corpora.noise(samples, number), rate=rate)
        if number == 7:  # in the middle, where only decoding finds it
            path.write_bytes(path.read_bytes()[:20000] + bytes(9000) + path.read_bytes()[29000:])
    recipe = corpora.recipe_for(
        corpus, "--shard-seconds", "0.01", "--max-reject-rate", "0.2", "--codec-model", tiny_encodec
    )
    recipe.run("--stop-stage", "10", "--skip-stages", "4 6 7 8 9", "--exports", "hubert", "--sharding-data", "3")
    folder, codes = recipe.work / "data/hubert", recipe.arrays("codec")
    assert {(name, stage) for name, stage, _ in recipe.rejects()} >= {("1-1-03", "cuts"), ("1-1-07", "export")}
    for split, size in (("train", 10), ("train_0_3", 4), ("train_1_3", 3), ("train_2_3", 3)):
        rows = hubert.table(folder, split)
        assert len(rows) == size and all(
            (soundfile.info(p).samplerate, soundfile.info(p).frames) == (16000, n) for p, n in rows
        )
        for book in (0, 7):
            assert_labels(folder, split, f"encodec_{book}", [codes[path.name[:6]][:, book] for path, _ in rows])
    assert [path.name[:6] for path in folder.rglob("*.flac")] == ["1-1-05"] and check(folder).returncode == 0
    assert recipe.script("validate.py").returncode == 0

    before = recipe.snapshot("data/hubert/audio/**/*")
    recipe.run("--stage", "10", "--sharding-data", "-1")
    assert not list(folder.glob("train_*")) and not rewritten(before, recipe.snapshot("data/hubert/audio/**/*"))
    next(folder.rglob("*.flac")).unlink()
    assert "has 0 files instead of 1" in recipe.run("--stage", "10")
    recipe.run("--stage", "10", "--sample-rate", "8000")
    recipe.clean()
    assert len(list(folder.rglob("*.flac"))) == 10 and not recipe.leftovers()
    (folder / "train.encodec_3").write_text("1 2\n")
    assert check(folder).returncode == 1 and "train.encodec_3 has 4 bytes" in recipe.run("--stage", "10")


def test_every_label_set(finished, corpus):
    assert "needs stage 9" in finished.fail("--stage", "10", "--exports", "hubert", "--label-sets", "teacher")
    finished.run("--stage", "9", "--stop-stage", "10", "--label-sets", "teacher kmeans ltr wrd", "--num-clusters", "20")
    folder = finished.work / "data/hubert"
    for split, name in (("train", TRAIN), ("valid", DEV)):
        ids, indexes = (
            [path.stem for path, _ in hubert.table(folder, split)],
            finished.arrays("vq_fbank_layer2_cb2", name),
        )
        texts = [finished.records("cuts", name)[each]["supervisions"][0]["text"] for each in ids]
        assert_labels(folder, split, "teacher_1", [indexes[each][:, 1] for each in ids])
        assert_labels(folder, split, "wrd", [text.split() for text in texts])
        assert_labels(folder, split, "ltr", [text.replace(" ", "|") + "|" for text in texts])
    assert len({label for row in hubert.text_labels(folder, "train", "km") for label in row}) == 20
    assert "km: 100 a second" in check(folder).stdout and "all is sound" in check(folder).stdout

    letters = (folder / "dict.ltr.txt").read_text().split()[::2]
    corpora.add_utterance(corpus, "1-1-1", corpora.noise(16000), "#" * 500)
    finished.run("--stop-stage", "10", "--skip-stages", "5 6", "--label-sets", "kmeans ltr", "--kmeans-layer", "1")
    assert (folder / "dict.ltr.txt").read_text().split()[::2] == [*letters, "#"] and not list(folder.glob("*teacher*"))
    assert "km: 50 a second" in check(folder).stdout
    assert finished.records("vq_fbank_layer2_cb2", DEV) == finished.records("fbank", DEV)
    assert finished.script("validate.py").returncode == 0
