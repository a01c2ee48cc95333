"""exp/report/index.html, in a real browser."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from support import corpora
from support.corpora import TRAIN
from support.driving import Recipe
from support.students import TINY

MARKUP = "<img src=x onerror=console.error(1)>"


@contextmanager
def opened(recipe):
    """Alone in a folder, as if mailed. It must log nothing, and ask for nothing but itself."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("neither chromium nor google-chrome is installed")
    mailed = shutil.copyfile(recipe.work / "exp/report/index.html", recipe.work.parent / "mailed.html")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        # The page's own policy would hide a lapse in escaping.
        page, heard, requests = browser.new_page(bypass_csp=True, offline=True), [], []
        page.on("console", heard.append)
        page.on("pageerror", heard.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(mailed.as_uri())
        yield page
        browser.close()
    assert not heard and [url for url in requests if not url.startswith("data:")] == [mailed.as_uri()]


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
        assert page.eval_on_selector_all("img", "all => all.map(each => each.naturalHeight)")[:3] == [80, 8, 2]
        page.wait_for_function("[...document.querySelectorAll('audio')].every(each => each.readyState > 0)")
        name = page.inner_text("article h3").split()[0]
        assert page.eval_on_selector("audio", "each => each.duration") == pytest.approx(
            finished.records("cuts")[name]["duration"], abs=0.2
        )
        assert " ".join(finished.records("tokenized")[name]["custom"]["tokens"]) in page.inner_text("article")
        indexes = np.concatenate(list(finished.arrays("vq_fbank_layer2_cb2").values()))
        assert f"{len(indexes):,} frames" in text and f"\n1\t{len(set(indexes[:, 1]))}\t" in text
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
        assert (
            "1-1-<i>lost" in text and f"manifests_librispeech_{TRAIN}.tsv" in text and "Not up to date: stage 1" in text
        )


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
