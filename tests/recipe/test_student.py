"""Stages 11 to 13 as a user runs them, on tiny students."""

import os
import re
import shutil
import signal
import subprocess
import sys

import jiwer
import numpy as np
import pytest
import torch

from khumbu.training import checkpoints
from support import corpora
from support.corpora import DEV, TRAIN
from support.driving import Recipe, processes_in_session, wait_for
from support.students import TINY

STEADY = "--dropout", "0", "--warp", "0", "--spec-augment", "false", "--rnn-type", "gru", "--freeze-norm"


def weights(recipe, tag, name="last"):
    return checkpoints.load(recipe.work / f"exp/asr/{tag}/{name}.pt")["model"]


@pytest.fixture
def ready(recipe):
    recipe.run("--stop-stage", "6", "--skip-stages", "5", "--token-types", "char", *TINY)
    return recipe


@pytest.mark.long
def test_the_demos_student_learns_and_is_packed(tmp_path):
    demo = Recipe(tmp_path / "work")
    output = demo.run("--stage", "11", "--stop-stage", "13", "--token-types", "char")
    wer, words = re.search(r"\[test-ctc_greedy-averaged\] %WER ([\d.]+)% \[\d+ / (\d+),", output).groups()
    assert float(wer) < 20 and int(words) >= 30 and "train: epoch 14 of 14" in output
    again = demo.run("--stage", "11", "--stop-stage", "13")
    assert re.search(r"stage 13 \(pack\): in exp/asr/\S+; up to date", again)

    (folder,) = demo.work.glob("exp/asr/offline-demo-char-*")
    assert "epoch 2 of 14" in (folder / "train.log").read_text()
    said = dict(
        line.partition(" ")[::2]
        for line in (folder / "decode/text-test-ctc_greedy-averaged.txt").read_text().splitlines()
    )
    cuts = demo.cuts("cuts", "test")
    assert wer == f"{100 * jiwer.wer([c.supervisions[0].text for c in cuts], [said[c.id] for c in cuts]):.2f}"
    assert f"| `{folder.name}` | ctc_greedy-averaged | {wer} |" in (folder.parent / "RESULTS.md").read_text()

    files = [cut.recording.sources[0].source for cut in cuts]
    expected = "".join(f"{file}\t{said[cut.id]}\n" for file, cut in zip(files, cuts, strict=True))
    export = shutil.copytree(folder / "export", tmp_path / "alone")
    assert subprocess.check_output([sys.executable, "-I", export / "transcribe.py", *files], text=True) == expected
    result = demo.script("transcribe.py", tmp_path / "absent.wav", *files)
    assert result.stdout == expected and result.returncode == 1 and "absent.wav: No such file" in result.stderr
    assert demo.script("validate.py").returncode == 0

    demo.run("--stage", "11", "--stop-stage", "12", "--num-epochs", "15", "--decoding-method", "ctc_greedy")
    assert "ctc_beam_search" not in (folder.parent / "RESULTS.md").read_text()


def test_a_killed_run_resumes_and_other_settings_never_overwrite_it(ready):
    assert "has not finished: there is no exp/asr/a/averaged.pt" in ready.fail("--stage", "12", "--tag", "a")
    ready.run("--stage", "11", "--tag", "a", "--num-epochs", "6")
    run = ready.start("--stage", "11", "--tag", "b", "--num-epochs", "500")
    wait_for((ready.work / "exp/asr/b/last.pt").exists, pause=0.002)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    assert "going on from update" in ready.run("--stage", "11", "--num-epochs", "6")
    for name in ("last", "best", "averaged"):
        torch.testing.assert_close(weights(ready, "b", name), weights(ready, "a", name), atol=0, rtol=0)

    before = ready.snapshot("exp/asr/**/*")
    assert "other settings (lr 0.004 -> 0.1)" in ready.fail("--stage", "11", "--lr", "0.1")
    assert ready.snapshot("exp/asr/**/*") == before and not ready.leftovers()
    (ready.work / "exp/asr/b/last.pt").unlink()
    assert "last.pt is gone" in ready.fail("--stage", "11", "--num-epochs", "7")
    assert "the earlier run is now" in ready.run("--stage", "11", "--lr", "0.1", "--num-epochs", "1", "--force")
    torch.testing.assert_close(weights(ready, "b.1", "averaged"), weights(ready, "a", "averaged"), atol=0, rtol=0)
    shutil.rmtree(ready.work / "exp/asr/a")
    assert ready.script("validate.py").returncode == 0


def test_a_training_seed_gives_another_student_of_the_same_data(ready):
    before = ready.snapshot("data/**/*")
    for tag, seed in (("usual", ()), ("zero", ("--training-seed", "0")), ("one", ("--training-seed", "1"))):
        ready.run("--stage", "11", "--tag", tag, "--num-epochs", "1", *seed)
    torch.testing.assert_close(weights(ready, "zero"), weights(ready, "usual"), atol=0, rtol=0)
    assert any(not torch.equal(value, weights(ready, "one")[name]) for name, value in weights(ready, "zero").items())
    assert ready.snapshot("data/**/*") == before


@pytest.mark.parametrize("layout", ["--world-size", pytest.param("--num-nodes", marks=pytest.mark.long)])
def test_two_processes_give_one_processs_update_on_the_joined_batch(ready, layout):
    same = "--stage", "11", "--num-epochs", "1", "--warmup-steps", "0", "--nj", "2", *STEADY
    ready.run(*same, "--tag", "one", "--batch-size", "8")
    assert "on 2 x cpu" in ready.run(*same, "--tag", "two", "--batch-size", "2", "--accum-grad", "2", layout, "2")
    first, second = (checkpoints.load(ready.work / f"exp/asr/{tag}/last.pt") for tag in ("one", "two"))
    assert first["position"]["updates"] == second["position"]["updates"] == 3
    torch.testing.assert_close(first["model"], second["model"], atol=1e-4, rtol=0)
    torch.testing.assert_close(first["optimizer"]["state"], second["optimizer"]["state"], atol=1e-4, rtol=1e-3)


@pytest.mark.long
def test_torchruns_processes_end_with_a_killed_driver(ready):
    run = ready.start("--stage", "11", "--tag", "a", "--world-size", "2", "--num-epochs", "5000")
    wait_for((ready.work / "exp/asr/a/last.pt").exists)
    import psutil

    started = psutil.Process(run.pid).children(recursive=True)
    (driver,) = (pid for pid, command in processes_in_session(run.pid) if "train_student.py" in command)
    os.kill(driver, signal.SIGKILL)
    assert len(started) >= 5 and not psutil.wait_procs(started, 30)[1]


def test_an_online_student_of_pieces_distils_and_decodes_with_its_training_data_gone(finished, corpus, tmp_path):
    corpora.write_audio(tmp_path / "musan/noise/a.wav", corpora.noise(96000))
    finished.run("--stop-stage", "4", "--musan-dir", tmp_path / "musan")
    student = "--model-type", "online", "--token-type", "bpe", "--joint-codebook-loss"
    assert re.search(
        r"epoch 2 of 2: train loss \S+ ctc \S+ codebook ",
        finished.run("--stage", "9", "--stop-stage", "11", *TINY, *student),
    )
    (folder,) = finished.work.glob("exp/asr/online-demo-bpe-distilled-*")
    assert '"musan_prob": 0.5' in (folder / "run.json").read_text()

    shutil.rmtree(corpus / TRAIN)
    for path in [*finished.work.glob(f"data/*/*{TRAIN}*"), finished.work / "data/lang_bpe_50"]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    output = finished.run("--stage", "12", "--stop-stage", "13", "--beam-size", "4", "--beta", "1")
    assert f"[{DEV}-ctc_beam_search-averaged] %WER" in output and re.search(r"alpha \S+ beta 1\n", output)
    posteriors = finished.snapshot("state/interim/decode/*/*/posteriors/**/*")
    shutil.copyfile(folder / "decode/lm.arpa", tmp_path / "given.arpa")
    assert "tuned" not in finished.run("--stage", "12", "--lm", tmp_path / "given.arpa", "--alpha", "1")
    assert posteriors and finished.snapshot("state/interim/decode/*/*/posteriors/**/*") == posteriors


def test_a_student_distils_from_the_centres_and_keeps_its_own(finished):
    assert " codebook " in finished.run("--stage", "9", "--stop-stage", "11", *TINY)
    (folder,) = finished.work.glob("exp/asr/offline-demo-*-distilled-*")
    np.save(folder / "centres.npy", flipped := -np.load(folder / "centres.npy"))
    assert "epoch 3 of 3" in finished.run("--stage", "11", "--num-epochs", "3")
    np.testing.assert_array_equal(np.load(folder / "centres.npy"), flipped)

    message = finished.fail("--stage", "11", "--tag", folder.name, "--distillation-target", "indexes")
    assert "other settings (distillation_target centres -> none)" in message
    assert "does not go with" in finished.fail(
        "--stage", "11", "--distillation-target", "centres", "--joint-codebook-loss"
    )


def test_hello_needs_six_frames_and_spectrograms_need_no_stage_4(tmp_path):
    for outputs in (5, 6, 20):
        corpora.add_utterance(tmp_path / "corpus", f"1-1-{outputs}", corpora.noise(160 * (4 * outputs + 5)), "HELLO")
    recipe = corpora.recipe_for(tmp_path / "corpus", *TINY, "--features", "spectrogram", "--token-types", "char")
    output = recipe.run("--stop-stage", "11", "--skip-stages", "4 5 7 8 9 10", "--tag", "a")
    assert "train: dropped: too few frames for their text: 1" in output and "skipped" not in output
    assert all(each.isfinite().all() for each in weights(recipe, "a").values())
