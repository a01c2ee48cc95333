"""local/review.py in a real browser, and its server without one."""

import csv
import io
import json
import random
import re
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest
import soundfile
import soxr
from playwright.sync_api import expect

from support import corpora
from support.browser import LAPTOP, opened, past_a_phones_edge
from support.driving import ROOT, Recipe
from support.reviewing import retype, saved, served, tabs

AWKWARD = '=1+1 <img src=x onerror="throw 1"> "a"\tb\nc'


@pytest.fixture(scope="module")
def small_once(tmp_path_factory):
    rows = [{"text": f"text number {n}", "speaker": f"s{n % 3}", "rating": (7 * n) % 12} for n in range(12)]
    rows[11]["text"] = "<script>throw 1</script>"
    recipe = corpora.custom_recipe(corpora.table_corpus(tmp_path_factory.mktemp("small") / "corpus", rows))
    recipe.run("--stop-stage", "3")
    return recipe


@pytest.fixture
def small(small_once, tmp_path):
    return Recipe(shutil.copytree(small_once.work, tmp_path / "work", symlinks=True))


def exported(recipe):
    recipe.run("--make", "parquet", "--report", "true")
    return {row["id"]: row for row in pyarrow.parquet.read_table(recipe.work / "data/parquet/train").to_pylist()}


def find(page, key, words):
    page.keyboard.press(key)
    expect(page.locator("input:focus")).to_be_visible()
    page.keyboard.insert_text(words) if words else page.keyboard.press("Delete")
    page.keyboard.press("Enter")


def test_each_kind_of_change_by_keyboard_and_a_kill_loses_none(small):
    with served(small.work) as server, tabs(server) as (page,):
        assert "<script>throw 1</script>" in page.inner_text("#list")
        retype(page, AWKWARD)
        saved(page, "d")
        saved(page, "d")
        page.keyboard.press("u")
        expect(page.locator("#status")).to_have_text("Undone: u10")
        for key in "]]]]],":
            page.keyboard.press(key)
        expect(page.locator("#status")).to_have_text("Saved: u10")
        expect(page.locator("#rerun")).to_contain_text("for the cuts with new borders: 1")

        find(page, "f", "ratng>3")
        expect(page.locator("#status")).to_contain_text("Did you mean rating")
        find(page, "f", "rating>8 speaker=s0")
        expect(page.locator("#total")).to_have_text("1 cuts")
        expect(page.locator("#id")).to_have_text("u3")
        find(page, "s", "solo")
        expect(page.locator("#status")).to_have_text("Saved: u3")
        assert past_a_phones_edge(page) == []
        page.set_viewport_size(LAPTOP)
        page.keyboard.press("v")
        find(page, "/", "s2")
        expect(page.locator("#total")).to_have_text("1 speakers")
        find(page, "e", "s1")
        expect(page.locator("#status")).to_have_text("Saved: s2")
        server.process.kill()
        page.keyboard.press("v")
        expect(page.locator("#status")).to_contain_text("nothing is being saved")
    assert "\t\"'=1+1 <img" in (small.work / "corrections.tsv").read_text()
    rows = exported(small)
    assert rows["u0"]["text"] == " ".join(AWKWARD.split()) and "u1" not in rows
    assert rows["u10"]["duration"] == pytest.approx(1.2) and rows["u3"]["speaker"] == "solo"
    assert {row["speaker"] for row in rows.values()} == {"s0", "s1", "solo"}


def test_two_tabs_and_an_edit_by_hand_lose_nothing(small):
    with served(small.work) as server, tabs(server, 2) as (one, other):
        retype(one, "from one tab")
        with (small.work / "corrections.tsv").open("a") as file:
            file.write("u5\ttyped by hand")
        other.keyboard.press("e")
        other.fill("#text", "from the other")
        other.keyboard.press("Enter")
        expect(other.locator("#status")).to_contain_text("changed elsewhere")
        expect(other.locator("#text")).to_have_value("from the other")
        saved(other, "Enter")

        box = one.locator("#end").bounding_box()
        one.mouse.move(box["x"] + box["width"] / 2, box["y"] + 20)
        one.mouse.down()
        one.mouse.move(one.locator("#sound").bounding_box()["x"] + one.locator("#sound").bounding_box()["width"] / 2, 0)
        one.mouse.up()
        expect(one.locator("#status")).to_have_text("Saved: u1")
    rows = exported(small)
    assert [rows[name]["text"] for name in ("u0", "u5")] == ["from the other", "typed by hand"]
    assert "from one tab" in (small.work / "corrections.tsv").read_text()
    assert rows["u1"]["duration"] == pytest.approx(0.75, abs=0.02)


def test_what_the_audit_heard_is_marked_and_one_key_takes_it(small, tiny_teacher):
    small.run("--stop-stage", "3")
    assert small.script("audit_transcripts.py", "--teacher", tiny_teacher, "--nj", "1").returncode == 0
    with (small.work / "exp/audit/ranked.tsv").open() as table:
        worst = next(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    with served(small.work) as server, tabs(server) as (page,):
        assert page.inner_text("#id") == worst["id"] and page.inner_text("#heard del") == worst["text"]
        saved(page, "t")
    assert exported(small)[worst["id"]]["text"] == worst["heard"].lower()


def test_a_random_sample_gives_the_error_rate(small):
    with served(small.work) as server:
        for number, cut in enumerate(server.ask("cuts?order=random")[1]["cuts"][:10]):
            change = {"text": "better"} if number < 2 else {"action": "confirm"}
            change |= {"row": cut["row"], "seen": cut["revision"], "in_random_order": True}
            assert server.ask("changes", change)[0] == 200
        # Wilson's interval for 2 of 10, as scipy.stats.binomtest gives it.
        line = "20.0% of a random sample of 10 cuts needed a correction (95% interval: 5.7% to 51.0%)"
        assert server.ask("overview")[1]["estimate"] == line
    exported(small)
    assert line in (small.work / "data/parquet/README.md").read_text()
    with opened(small) as page:
        assert line in page.inner_text("body")


def test_only_its_own_page_is_answered(small):
    with served(small.work) as server:
        status, audio = server.ask("cuts/0/audio", Host="localhost:1234")
        assert status == 200 and soundfile.info(io.BytesIO(audio)).duration == 1.5
        change = {"of_speaker": "s0", "action": "drop"}
        assert server.ask("changes", change, Origin="http://example.org")[0] == 403
        assert server.ask("overview", Host="example.org")[0] == 403
        assert [server.ask(path)[0] for path in ("cuts/12/audio", "static/../server.py")] == [404, 404]
        assert server.ask("changes", {"row": 0, "start": "soon"})[0] == 400
        server.address = server.address.rsplit("/", 2)[0] + "/"
        assert [server.ask(path, change)[0] for path in ("", "changes", "guess/changes")] == [403] * 3
    assert not (small.work / "corrections.tsv").exists()


@pytest.mark.long
@pytest.mark.hub
def test_spoiled_transcripts_come_first_and_are_corrected(real_corpora, tmp_path):
    audios = json.loads((real_corpora / "GigaSpeech/GigaSpeech.json").read_text())["audios"]
    segments = [
        (each["sid"], real_corpora / "GigaSpeech" / audio["path"], each["begin_time"], each["end_time"], text)
        for audio in audios
        for each in audio["segments"]
        if (text := re.sub(r" ?<\w+>", "", each["text_tn"]).strip()).count(" ") > 5
    ]
    segments = sorted(segments, key=lambda each: len(each[-1]))[:300]
    right, draw = {each[0]: each[-1] for each in segments}, random.Random(0)
    spoiled, words = {}, " ".join(right.values()).split()
    for name in draw.sample(sorted(right), 30):
        own = right[name].split()
        at = draw.randrange(len(own) - 1)
        spoiled[name] = " ".join([*own[:at], *draw.sample(words, 2), *own[at + 2 :]])
    (folder := tmp_path / "corpus").mkdir()
    with (folder / "table.csv").open("w") as table:
        csv.writer(table).writerow(("id", "path", "start", "end", "text"))
        csv.writer(table).writerows((*row, spoiled.get(row[0], text)) for *row, text in segments)
    recipe = corpora.custom_recipe(folder)
    recipe.run("--make", "fbank parquet")
    audit = [sys.executable, ROOT / "local/audit_transcripts.py", "--work-dir", recipe.work, "--nj", "1"]
    subprocess.check_call([*audit, "--teacher", "facebook/wav2vec2-base-960h"])
    stored = recipe.snapshot("**/*.lca")
    with served(recipe.work) as server, tabs(server) as (page,):
        page.screenshot(path=tmp_path / "wide.png")
        for shown in range(1, 34):
            name = page.inner_text("#id")
            retype(page, right[name]) if spoiled.pop(name, None) else saved(page, "c")
            if not spoiled:
                print(f"the 30 were among the first {shown}")
                break
        assert not spoiled and past_a_phones_edge(page) == []
        page.screenshot(path=tmp_path / "narrow.png", full_page=True)
    recipe.run()
    assert len(right) == 300 and stored and recipe.snapshot("**/*.lca") == stored
    assert {name: row["text"] for name, row in exported(recipe).items()} == right


@pytest.mark.parametrize(
    "encoding",
    ["-ar 44100 -q:a 6", "-ar 16000 -b:a 32k", "-ar 22050 -b:a 48k -write_xing 0"],
    ids=["vbr", "cbr", "bare"],
)
def test_a_long_mp3_is_entered_by_its_index_at_the_right_sample(tmp_path, encoding):
    noise, path = corpora.write_audio(tmp_path / "a.wav", corpora.noise(16000 * 170, 0)), tmp_path / "corpus/a.mp3"
    path.parent.mkdir()
    subprocess.check_call(["ffmpeg", "-v", "error", "-i", noise, *encoding.split(), "-compression_level", "9", path])
    spans = (0.5, 2), (83.2, 101), (167, 170)
    (path.parent / "a.tsv").write_text("path\tstart\tend\ttext\n" + "".join(f"a.mp3\t{a}\t{b}\tx\n" for a, b in spans))
    recipe = Recipe(tmp_path / "work", "--recipe", "custom", "--corpus-dir", path.parent, "--dev-fraction", "0")
    recipe.run("--stop-stage", "3")
    whole = soxr.resample(*soundfile.read(path, dtype="float32"), 16000)
    with served(recipe.work) as server:
        # A decoder that walked from the start would lose count among these.
        path.write_bytes((data := path.read_bytes())[: (n := len(data) // 4)] + bytes(n // 2) + data[n + n // 2 :])
        for row in range(3):
            start, end = (round(16000 * at) for at in server.ask(f"cuts/{row}")[1]["window"])
            heard = soundfile.read(io.BytesIO(server.ask(f"cuts/{row}/audio")[1]), dtype="float32")[0]
            assert len(heard) == pytest.approx(end - start, abs=1)
            assert np.corrcoef(heard[100:32000], whole[start + 100 : start + 32000])[0, 1] > 0.9
