import os
import re
import subprocess

import numpy as np
import pytest

from khumbu.text.scoring import Score, write_lines
from support import corpora, tts_corpora
from support.corpora import DEV, TRAIN
from support.driving import Recipe


def run(kaldi, *command, cwd=None):
    variables = os.environ | {"PATH": f"{os.environ['PATH']}:{kaldi}"}
    result = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def validate(kaldi, kaldi_scripts):
    def check(folder, *options):
        assert "Successfully validated" in run(kaldi, "utils/validate_data_dir.sh", *options, folder, cwd=kaldi_scripts)

    return check


def matrices(text):
    found = re.findall(r"(\S+)  \[\n(.*?)\]", text, re.DOTALL)
    return {name: np.array([row.split() for row in body.splitlines()], np.float32) for name, body in found}


def test_kaldi_validates_the_folders(validate, finished):
    finished.run("--stage", "10", "--kaldi-feats")
    for name in (TRAIN, DEV):
        validate(finished.work / "data/kaldi" / name)


def test_kaldis_programs_read_the_features_and_the_audio(kaldi, finished):
    finished.run("--stage", "10", "--kaldi-feats")
    folder, ours = finished.work / "data/kaldi" / TRAIN, finished.arrays("fbank")
    copied = matrices(run(kaldi, "copy-feats", f"scp:{folder}/feats.scp", "ark,t:-"))
    assert copied.keys() == ours.keys()
    for name, matrix in copied.items():
        np.testing.assert_allclose(matrix, ours[name], atol=1e-4)

    audio = f"ark:extract-segments scp:{folder}/wav.scp {folder}/segments ark:- |"
    options = "--dither=0", "--snip-edges=false", "--num-mel-bins=80", "--high-freq=-400"
    computed = matrices(run(kaldi, "compute-fbank-feats", *options, audio, "ark,t:-"))
    assert computed.keys() == ours.keys()
    for name, matrix in computed.items():
        assert abs(len(matrix) - len(ours[name])) <= 1
        assert np.median(np.abs(matrix[:150] - 2 * np.log(32768) - ours[name][:150])) < 0.03, name


def test_kaldi_validates_awkward_corpora(kaldi, validate, tmp_path):
    sets = "--train-sets", "train-clean-100", "--dev-sets", "", "--test-sets", ""
    libritts = Recipe(tmp_path / "a", "--recipe", "libritts", "--corpus-dir", tts_corpora.libritts(tmp_path), *sets)
    ljspeech = Recipe(tmp_path / "b", "--recipe", "ljspeech", "--corpus-dir", tts_corpora.ljspeech(tmp_path))
    for recipe in (corpora.awkward_recipe(tmp_path), libritts, ljspeech):
        recipe.run("--stop-stage", "10", "--skip-stages", "4 5 6 7 8 9")
        for folder in recipe.work.glob("data/kaldi/*"):
            validate(folder, "--no-feats")
            assert run(kaldi, "wav-to-duration", f"scp:{folder}/wav.scp", "ark,t:-")


def test_scores_equal_compute_wers(kaldi, tmp_path):
    rng, score, sides = np.random.default_rng(0), Score(), ([], [])
    for number in range(200):
        pair = [rng.choice(list("ABCD"), rng.integers(8)).tolist() for _ in sides]
        score.add(f"u{number}", *pair)
        for lines, words in zip(sides, pair, strict=True):
            lines.append(f"u{number} {' '.join(words)}")
    for name, lines in zip(("ref", "hyp"), sides, strict=True):
        write_lines(tmp_path / name, lines)
    report = run(kaldi, "compute-wer", "--text", f"ark:{tmp_path}/ref", f"ark:{tmp_path}/hyp")
    assert report.startswith(f"%WER {score.wer:.2f} [ {score.errors} / {score.words},")
