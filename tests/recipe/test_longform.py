"""--recipe longform as a user runs it."""

import csv

import jiwer
import lhotse
import numpy as np
import pytest

from khumbu.errors import UserError
from khumbu.longform import survey, whisper_recognizer, work
from khumbu.longform.models import SpeechModel
from khumbu.models.device import Device
from khumbu.text.normalize import normalizer
from support import corpora, models
from support.browser import first_screen, opened
from support.bytes_search import files_with
from support.driving import Recipe, online, rewritten, warm_environment
from support.long_recordings import MUSIC, at_16k, joined
from support.timed_text import srt

HEARD = "state/stamps/manifests/*/heard/shards/*"
plain = normalizer(("abbreviations", "punctuation", "upper"))


def longform(tmp_path, *options):
    return Recipe(
        tmp_path / "work", "--recipe", "longform", "--corpus-dir", tmp_path / "talks", "--stop-stage", "1", *options
    )


def supervisions(recipe):
    found = lhotse.load_manifest(recipe.manifest("manifests", "train", "supervisions")).to_eager()
    recordings = lhotse.load_manifest(recipe.manifest("manifests", "train", "recordings"))
    lhotse.validate_recordings_and_supervisions(recordings, found)
    with (recipe.work / "data/manifests/longform_left_out_train.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["kind"] == "audio"]
    lost = sum(float(row["end"]) - float(row["start"]) for row in rows if row["recording"] in recordings)
    assert lost + sum(each.duration for each in found) == pytest.approx(sum(each.duration for each in recordings))
    return found


@pytest.fixture
def talk(real_corpora, tmp_path):
    """Three utterances that whisper-tiny hears well, with music after the first. Gives their times and texts."""
    transcript = sorted((real_corpora / "LibriSpeech/test-clean").rglob("*.trans.txt"))[1]
    lines = [line.split(maxsplit=1) for line in transcript.read_text().splitlines()]
    clips = [(at_16k(transcript.with_name(f"{name}.flac")), text) for name, text in lines]
    clips, texts = zip(*[clip for clip in clips if 3 < len(clip[0]) / 16000 < 9][:3], strict=True)
    music = at_16k(next(iter(sorted(MUSIC.glob("*.wav"))), None) or pytest.skip("needs Asterisk's music"))[
        160000:240000
    ]
    samples, spans = joined([clips[0], music, *clips[1:]])
    corpora.write_audio(tmp_path / "talks/talk.flac", samples)
    return [(*span, text.capitalize() + ".") for span, text in zip([spans[0], *spans[2:]], texts, strict=True)]


@pytest.mark.hub
def test_a_text_is_found_and_its_edits_hear_nothing_again(talk, tmp_path):
    text = " ".join(text for *_, text in talk)
    (path := tmp_path / "talks/talk.txt").write_text(
        f"CHAPTER <b>ONE</b>\n\n{text}\nThis was never read out by anyone."
    )
    recipe = longform(tmp_path)
    output = online(recipe, "--stop-stage", "4", "--report", "true")
    found, heard = supervisions(recipe), recipe.snapshot(HEARD)
    assert " ".join(each.text for each in found) == text and "words: text that is not heard" in output
    assert all(any(start - 0.5 < each.start < end for start, end, _ in talk) for each in found)
    assert not any(each.start < talk[1][0] - 1 and each.end > talk[0][1] + 1 for each in found), "the music is in none"
    for cut in recipe.cuts("fbank", "train"):
        (own,) = cut.supervisions
        assert len(own.alignment["word"]) == len(own.text.split()) and own.custom["text_source"] == "given"
        assert cut.load_features().shape == (cut.num_frames, 80)
    with opened(recipe) as page:
        shown = page.inner_text("body")
        assert page.query_selector("svg.timeline") and "The least sure" in shown and "model-labelled" not in shown
        assert f"came out, as {len(found)} utterances 0 rejected" in first_screen(page)
    assert recipe.script("validate.py").returncode == 0 and recipe.run().count(" up to date\n") == 5

    path.unlink()
    path.with_suffix(".srt").write_text(srt((start + 2, end + 2, f"[ANNA]: {text}") for start, end, text in talk))
    recipe.run("--stop-stage", "1")
    assert [(each.id, each.speaker) for each in supervisions(recipe)] == [(each.id, "ANNA") for each in found]
    recipe.run("--stop-stage", "1", "--max-segment", "3.5")
    assert 0 < max(each.duration for each in supervisions(recipe)) <= 3.5 and recipe.snapshot(HEARD) == heard

    # A corrected word changes nothing else, and its segment keeps its borders under another limit.
    recipe.run("--stop-stage", "4", "--max-segment", "20")
    before, stored = recipe.records("fbank", "train"), recipe.snapshot("**/*.lca")
    name = max(before, key=lambda each: before[each]["duration"])
    fixed = "Zebra " + before[name]["supervisions"][0]["text"].split(maxsplit=1)[1]
    (recipe.work / "corrections.tsv").write_text(f"id\ttext\n{name}\t{fixed}\n")
    recipe.run("--stop-stage", "4")
    after = recipe.records("fbank", "train")
    assert after | {name: None} == before | {name: None} and recipe.snapshot("**/*.lca") == stored
    old, new = (each[name]["supervisions"][0]["alignment"]["word"] for each in (before, after))
    assert new[1:] == old[1:] and new[0][:3] == ["Zebra", *old[0][1:3]]

    # Where words are added, the aligner finds them. Sharing out the neighbour's time would move that one.
    said = fixed.split()
    joined_up = [*said[:2], "".join(said[2:5]), *said[5:-1], said[-1][:2], said[-1][2:]]
    (recipe.work / "corrections.tsv").write_text(f"id\ttext\n{name}\t{' '.join(joined_up)}\n")
    recipe.run("--stop-stage", "4")
    new = recipe.records("fbank", "train")[name]["supervisions"][0]["alignment"]["word"]
    assert len(new) == len(joined_up) and new[2][3] > 0.8 and recipe.snapshot("**/*.lca") == stored
    assert [each[1] for each in new[2:-1]] == pytest.approx([each[1] for each in [old[2], *old[5:]]], abs=0.08)
    assert "real time" not in recipe.run("--stop-stage", "4")

    (recipe.work / "corrections.tsv").write_text(f"id\ttext\n{name}\t{fixed}\n")
    recipe.run("--stop-stage", "4", "--max-segment", "3.5")
    after = recipe.records("fbank", "train")
    assert after.pop(name)["supervisions"][0]["text"] == fixed and before[name]["duration"] > 3.5
    assert max(each["duration"] for each in after.values()) <= 3.5

    # A withdrawn segment's words leave the stored transcript, and the others stay as they are.
    (tmp_path / "ids").write_text(name)
    receipt = recipe.script("forget.py", "--ids", tmp_path / "ids", "--yes")
    assert "still mentioned in: none" in receipt.stdout and "other speech too" in receipt.stdout, receipt
    assert recipe.records("cuts", "train").keys() == after.keys()
    assert files_with(recipe.work, [name.encode(), b"Zebra", " ".join(fixed.split()[1:5]).encode()]) == []
    (recipe.work / "withdrawn.json").unlink()

    path.with_suffix(".srt").unlink()
    recipe.run("--stop-stage", "1", "--max-segment", "20", "--transcriber", "facebook/wav2vec2-base-960h")
    assert jiwer.wer(plain(text), " ".join(each.text for each in supervisions(recipe))) < 0.15
    assert {each.custom["text_source"] for each in supervisions(recipe)} == {"facebook/wav2vec2-base-960h"}


@pytest.mark.hub
def test_whisper_transcribes_and_aligns(talk, tmp_path, monkeypatch):
    recipe, text = longform(tmp_path, "--transcriber", "openai/whisper-tiny"), " ".join(text for *_, text in talk)
    online(recipe, "--report", "true")
    found = supervisions(recipe)
    assert jiwer.wer(plain(text), plain(" ".join(each.text for each in found))) < 0.2
    assert {(each.language, each.custom["text_source"]) for each in found} == {("en", "openai/whisper-tiny")}
    assert "<b>model-labelled,</b>" in (recipe.work / "exp/report/index.html").read_text()

    (tmp_path / "talks/talk.txt").write_text(text)
    recipe.run("--stop-stage", "1", "--aligner", "none")
    assert " ".join(each.text for each in supervisions(recipe)) == text

    # With room for so few tokens, English is as long as Bengali is.
    recognizer = whisper_recognizer.WhisperRecognizer(
        next(recipe.work.glob("state/interim/manifests/whisper*")), Device.cpu()
    )
    monkeypatch.setattr(whisper_recognizer, "_MOST_TOKENS", len(text.split()) * 3 // 4)
    words = recognizer.recognize(str(tmp_path / "talks/talk.flac"), 0, None, "en").words
    assert jiwer.wer(plain(text), plain("".join(word.text for word in words))) < 0.3
    # Like large-v3-turbo, it now never doubts, and the voice detector is wrong too.
    for name, value in (("_MOST_NO_SPEECH", 1), ("_LEAST_LOG_PROBABILITY", -99), ("speech_in", lambda _: [(0, 60)])):
        monkeypatch.setattr(whisper_recognizer, name, value)
    silence = corpora.write_audio(tmp_path / "silence.wav", np.zeros(16000))
    assert [word.text for word in recognizer.recognize(str(silence), 0, None, "en").words] == [""]


def test_a_gpu_that_the_transcriber_cannot_use_stops_the_run(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")

    monkeypatch.setattr(whisper_recognizer, "WhisperModel", fail)
    with pytest.raises(UserError, match=r"libcublas.*pip install nvidia-cublas-cu12.*--device cpu"):
        work._recognizer(SpeechModel("whisper", "tiny"), Device("cuda:0", tuned=False))


def test_speech_is_cut_without_text_in_shards_that_resume(spoken_corpus, tmp_path):
    speech, silence = (
        corpora.speech(spoken_corpus, 16000, 40),
        np.zeros(16000 * (survey.STRETCH_SECONDS - 20), np.float32),
    )
    corpora.write_audio(tmp_path / "talks/talk.flac", np.r_[silence, speech, silence])
    recipe = longform(tmp_path, "--transcriber", "none", "--max-segment", "6", "--speakers", "given")
    assert "no speech" in recipe.run()
    found, heard = supervisions(recipe), recipe.snapshot(HEARD)
    assert sum(each.duration for each in found) > 34 and len(heard) == 2
    assert all(279 < each.start < each.end < 321 and each.duration <= 6 and each.text is None for each in found)
    (recipe.work / next(iter(heard))).unlink()
    recipe.run("--stop-stage", "1")
    assert len(rewritten(heard, recipe.snapshot(HEARD))) == 1 and supervisions(recipe) == found


def test_what_cannot_be_aligned_is_named(spoken_corpus, tiny_teacher, tmp_path):
    corpora.write_audio(tmp_path / "talks/talk.wav", corpora.speech(spoken_corpus, 16000, 125))
    (text := tmp_path / "talks/talk.txt").write_text("Nothing of this is heard by a model with seeded weights. " * 9)
    recipe = longform(tmp_path, "--transcriber", "none", "--speakers", "given")
    assert "talk.wav: talk.txt is not heard in it" in recipe.fail("--aligner", tiny_teacher)
    headless = models.save_teacher(tmp_path / "headless", models.make_teacher("Wav2Vec2Model"))
    assert "has no CTC head" in recipe.fail("--transcriber", headless)
    assert "is over --max-segment" in recipe.fail("--min-segment", "30")
    text.write_text("Veuillez composer votre numéro, puis attendre que nous répondions à votre appel. " * 9)
    assert "text in fr can be aligned only with" in recipe.fail(
        "--aligner", "", env=warm_environment(HF_HUB_CACHE=str(tmp_path))
    )
    custom = Recipe(tmp_path / "other", "--recipe", "custom", "--corpus-dir", tmp_path / "talks")
    assert "--recipe longform cuts them up" in custom.run("--stop-stage", "1")
