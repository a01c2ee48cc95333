"""Mimi, DAC, and Whisper beside another teacher, through the stages."""

import re

import lhotse
import numpy as np
import pytest

from khumbu.codecs.mimi import Mimi
from support import corpora, models
from support.browser import opened
from support.corpora import DEV, TRAIN
from support.driving import Recipe, assert_same_arrays
from support.students import TINY


def test_plain_lhotse_loads_mimis_last_frame_and_the_round_trip_is_scored(finished, tmp_path):
    mimi = models.save_mimi(tmp_path / "mimi")
    output = finished.run(
        "--codec-model", mimi, "--codec-codebooks", "3", "--round-trip-seconds", "6", "--report", "true"
    )
    assert re.search(r"through mimi and back, the WER of \d cuts goes from [\d.]+% to", output)
    with opened(finished) as page:
        card = page.locator("article", has_text="Decoded again from its mimi codes").first
        assert "The recording" in card.inner_text() and card.locator("audio").count() == 2
        page.wait_for_function("[...document.querySelectorAll('audio')].every(each => each.readyState > 0)")
        original, decoded = card.locator("audio").evaluate_all("all => all.map(each => each.duration)")
        assert decoded == pytest.approx(original, abs=0.2)
    lengths, tails = {name: round(24000 * cut["duration"]) for name, cut in finished.records("cuts", DEV).items()}, 0
    for cut in finished.cuts("codec", DEV):
        lhotse.validate(cut)
        assert cut.load_features().shape == (-(-lengths[cut.id] // 1920), 3) and cut.features.type == "mimi"
        assert cut.supervisions[0].duration == pytest.approx(lengths[cut.id] / 24000, abs=1e-4)
        tails += 0 < lengths[cut.id] % 1920 < 960
    assert tails and cut.load_audio().shape == (1, cut.num_frames * 1920)
    assert (Mimi(mimi, 3)(cut.load_audio()[0, : lengths[cut.id]]) == cut.load_features()).mean() > 0.9
    codes = finished.arrays("codec")
    finished.run(
        "--stage", "5", "--stop-stage", "5", "--force", "--batch-duration", "1", "--nj", "2", "--cmd", "run.pl"
    )
    assert_same_arrays(finished.arrays("codec"), codes)
    finished.run("--stop-stage", "10", "--exports", "shar hubert")
    for cut in lhotse.CutSet.from_shar(in_dir=finished.work / "data/shar" / TRAIN).filter(lambda cut: cut.id in codes):
        np.testing.assert_array_equal(cut.codes.load(), codes[cut.id])
        np.testing.assert_array_equal(cut.load_custom("codes"), codes[cut.id][: int(cut.duration * 12.5 + 0.5)])
    assert finished.script("validate.py").returncode == 0

    assert "is for --codec mimi, not dac" in finished.fail("--codec", "dac", "--codec-model", mimi)
    assert "this model has 8" in finished.fail("--codec-codebooks", "9")
    finished.run("--stage", "5", "--stop-stage", "5", "--codec-model", models.save_dac(tmp_path / "dac"))
    assert finished.cuts("codec", DEV)[0].features.type == "dac"
    name = next(iter(lengths))
    assert finished.script("decode_codes.py", name, "--output", tmp_path / "a.wav").returncode == 0
    assert "--bandwidth does nothing in this run: it is not for dac" in finished.run(
        "--stage", "5", "--stop-stage", "5", "--bandwidth", "3"
    )
    assert "codec=dac" in finished.run("--dry-run", "--codec-model", "someone/another_dac")
    (tmp_path / "dac").rename(tmp_path / "gone")
    assert "round trip is not scored: --codec-model" in finished.run("--stage", "7", "--stop-stage", "7")


def test_a_round_trip_of_nothing_has_no_score_and_codes_with_context_are_not_lent(tiny_teacher, tmp_path):
    corpora.write_audio(tmp_path / "corpus/a.wav", corpora.noise(16000 * 6))
    corpora.write_audio(tmp_path / "corpus/b.wav", corpora.noise(16000 * 31, 1))
    rows = "id,path,start,end,text,set", "a,a.wav,0,1,HI,train", f"b,b.wav,0,31,{'HO ' * 200},dev"
    (tmp_path / "corpus/list.csv").write_text("\n".join(rows))
    part, mimi = corpora.custom_recipe(tmp_path / "corpus"), models.save_mimi(tmp_path / "mimi")
    output = part.run(
        *("--codec-model", mimi, "--context-window", "5", "--context-direction", "right", "--teacher", tiny_teacher),
        *("--embedding-layer", "1", "--max-teacher-wer", "1000", "--stop-stage", "7", "--skip-stages", "4 6"),
    )
    assert "round trip is not scored, as its set has no cut" in output and "goes from" not in output
    both = Recipe(tmp_path / "both", "--recipe", "combined", "--parts", part.work)
    both.run("--stop-stage", "5", "--skip-stages", "4")
    assert [len(each) for recipe in (part, both) for each in recipe.arrays("codec", "train").values()] == [63, 13]


@pytest.mark.long
def test_a_second_teacher_adds_its_own_indexes_and_loss(finished, tiny_teacher, tmp_path):
    alone, archives = finished.arrays("vq_fbank_layer2_cb2"), finished.snapshot("**/*.h5")
    finished.run("--teacher", f"{tiny_teacher} {models.save_whisper(tmp_path / 'whisper')}", "--num-utts", "1000")
    assert (
        archives.items() < finished.snapshot("**/*.h5").items() and len(list(finished.work.glob("exp/vq/*/*.pt"))) == 2
    )
    assert_same_arrays(finished.arrays("vq_fbank_layer2+2_cb2"), alone)
    for cut in finished.cuts("vq_fbank_layer2+2_cb2"):
        assert cut.load_custom("codebook_indexes_2").shape[0] == pytest.approx(cut.duration * 50, abs=1)
    output = finished.run("--stage", "11", "--stop-stage", "11", "--num-epochs", "1", *TINY)
    assert re.search(r"codebook\b.*codebook.2", output)
    assert "stage 9 (codebooks), which are out of date" in finished.fail(
        "--stage", "10", "--stop-stage", "10", "--exports", "parquet", "--embedding-layer", "1"
    )
    assert "Run --stage 7 --stop-stage 9 first" in finished.fail("--stage", "11", "--stop-stage", "11")
    finished.run("--embedding-layer", "2 2")
    assert "is for other teachers" in finished.fail("--teacher", tiny_teacher)

    both = Recipe(tmp_path / "both", "--recipe", "combined", "--parts", finished.work)
    both.run()
    own = {f"work-{cut.id}": cut.load_custom("codebook_indexes_2") for cut in finished.cuts("vq_fbank_layer2+2_cb2")}
    lent = {cut.id: cut.load_custom("codebook_indexes_2") for cut in both.cuts("vq_fbank_layer2+2_cb2", "train")}
    assert_same_arrays(lent, own)
    assert not any(both.work.rglob("*.h5"))
    assert "a file for each of the 2" in both.fail("--quantizer", next(finished.work.glob("exp/vq/*/*.pt")))
    finished.clean()
    assert finished.script("validate.py").returncode == 0 and finished.run().count(" up to date\n") == 10
