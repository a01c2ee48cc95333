"""exp/report/index.html, in a real browser."""

import re
import subprocess

import numpy as np
import pytest

from support import corpora
from support.browser import first_screen, opened
from support.corpora import TRAIN
from support.driving import Recipe
from support.students import TINY

MARKUP = "<img src=x onerror=console.error(1)>"


def test_a_whole_run_shows_plays_and_is_not_made_twice(finished, tiny_teacher):
    finished.run("--stage", "11", "--stop-stage", "12", *TINY, "--decoding-method", "ctc_greedy", "--tag", "mine")
    assert finished.script("audit_transcripts.py", "--teacher-precision", "float32").stdout.endswith(
        "exp/report/index.html\n"
    )
    before = finished.snapshot()
    assert finished.run("--report").endswith("exp/report/index.html\n") and finished.snapshot() == before
    with opened(finished) as page:
        text = page.inner_text("body")
        sections = [each.get_attribute("id") for each in page.query_selector_all("h2")]
        assert " ".join(sections) == "corpus samples accounts rejects audit codebooks training students cost again"
        assert "Not up to date" not in text and "+ 40 speed copies" in text and "%WER" in text
        top, results = first_screen(page), (finished.work / "exp/asr/RESULTS.md").read_text()
        assert "The run succeeded" in top and "63 s of audio went in, as 28" in top and "63 s came out" in top
        assert "0 rejected" in top and re.search(r"([\d.]+)% [^%]*WER", top)[1] in results
        used = 1024 * int(subprocess.check_output(["du", "-sk", finished.work]).split()[0])
        assert float(re.search(r"([\d.]+) MB on the disk", top)[1]) * 1e6 == pytest.approx(used, rel=0.1)
        curve = page.locator("#training ~ div figure").first
        assert all(word in curve.inner_text() for word in ("CTC", "train", "valid"))
        assert curve.locator("polyline").count() == 2
        assert page.inner_text("#students + h3") == "exp/asr/mine" and "%" in page.inner_text("#students ~ table")
        assert page.inner_text("article .frames .x").split()[:2] == ["0.0", "s"] and page.inner_text("article .y")
        assert page.eval_on_selector_all("img", "all => all.map(each => each.naturalHeight)")[:3] == [80, 8, 2]
        page.wait_for_function("[...document.querySelectorAll('audio')].every(each => each.readyState > 0)")
        name = page.inner_text("article h3").split()[0]
        assert page.eval_on_selector("audio", "each => each.duration") == pytest.approx(
            finished.records("cuts")[name]["duration"], abs=0.2
        )
        assert " ".join(finished.records("tokenized")[name]["custom"]["tokens"]) in page.inner_text("article")
        indexes = np.concatenate(list(finished.arrays("vq_fbank_layer2_cb2").values()))
        assert f"{len(indexes):,} frames" in text and f"\n2\t{len(set(indexes[:, 1]))}\t" in text
        assert page.query_selector("polyline") and page.query_selector("article ins")
        assert f"--teacher {tiny_teacher}" in page.inner_text("pre") and "--skip-stages 10" in page.inner_text("pre")
    finished.run("--stage", "4", "--stop-stage", "4", "--num-mel-bins", "40", "--report")
    page = (finished.work / "exp/report/index.html").read_text()
    assert "Not up to date: stage 9" in page and "\u00d7 40<" in page and len(page) < 600_000


def test_markup_stays_text_and_a_failed_stage_shows_its_rejects(tmp_path):
    corpus = tmp_path / MARKUP / "corpus"
    corpora.add_utterance(
        corpus, f"<b>-1-{MARKUP.replace(' ', '&#32;')}", corpora.noise(16000), f"</p><script>alert(1)</script> {MARKUP}"
    )
    recipe = corpora.recipe_for(corpus)
    recipe.run("--stop-stage", "4", "--report")
    with opened(recipe) as page:
        text = page.inner_text("body")
        assert (
            f"<script>alert(1)</script> {MARKUP}" in text
            and "<img&#32;src=x&#32;onerror=console.error(1)>.flac" in text
        )
        assert not page.query_selector("script, [onerror]") and "synthetic" not in text
    corpora.add_utterance(corpus, "1-1-<i>lost", None)
    assert "past --max-reject-rate" in recipe.fail("--stop-stage", "4", "--report")
    with opened(recipe) as page:
        text = page.inner_text("body")
        assert "1-1-<i>lost" in text and f"manifests_librispeech_{TRAIN}.tsv" in text
        assert "The run failed in stage 1" in first_screen(page) and "The run succeeded" not in text


def test_the_first_screen_has_a_failed_script_then_its_rejects_and_what_keep_drops(recipe, corpus):
    recipe.run("--stop-stage", "3", "--report")
    for path in sorted(corpus.glob(f"{TRAIN}/**/*.flac"))[:8]:
        path.write_bytes(b"no audio")
    assert recipe.script("prepare_manifests.py").returncode == 1
    with opened(recipe) as page:
        top = first_screen(page)
        assert "The run failed in stage 1" in top and "--max-reject-rate" in top and "8 rejected" in top
        assert "Nothing was rejected" not in page.inner_text("body") and "came out" not in top
    recipe.run("--stop-stage", "3", "--max-reject-rate", "0.5", "--scores", "snr", "--keep", "id~-0001", "--report")
    kept = len(recipe.records("cuts")) + len(recipe.records("cuts", corpora.DEV))
    with opened(recipe) as page:
        top = first_screen(page)
        assert "The run succeeded" in top and f"came out, as {kept} utterances" in top
        assert kept < 20 and f"8 rejected for a fault {20 - kept} dropped" in top
        assert page.query_selector("#scores ~ div audio")


def test_synthetic_speech_and_mel_vq_are_named_and_looking_changes_nothing(tmp_path):
    demo = Recipe(tmp_path / "work")
    demo.run("--status", "--report")
    assert not demo.snapshot()
    demo.run("--stop-stage", "4", "--only-sets", "dev", "--report")
    page = (demo.work / "exp/report/index.html").read_text()
    assert "done for all sets but train test" in page and 'class="fbank"' in page
    demo.run("--stage", "5", "--stop-stage", "5", "--demo-utterances", "4", "--codec", "mel_vq", "--report")
    page = (demo.work / "exp/report/index.html").read_text()
    assert "<b>synthetic speech</b>" in page and "<b>mel_vq</b>" in page
