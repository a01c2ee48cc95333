"""Turns and voices as a user finds them, on conversations that are made of LibriSpeech's utterances."""

import csv
import itertools
import shutil
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import soundfile

from khumbu.speakers.changes import likely_changes
from khumbu.speakers.pieces import pieces_of
from khumbu.speakers.turns import Turn
from support import corpora
from support.browser import opened
from support.driving import Recipe, online, rewritten, warm_environment
from support.long_recordings import at_16k, joined

RESEMBLYZER = Path(find_spec("resemblyzer").origin).with_name("pretrained.pt")
FIND, TURNS = ("--speakers", "find", "--speaker-model", RESEMBLYZER), "state/stamps/manifests/*/turns/shards/*"
ANNA, BEN, CARA = "1995", "2300", "4507"


@pytest.fixture
def voices(real_corpora):
    """Each reader's utterances, of up to 6 s."""

    def of(reader):
        return (at_16k(path)[: 6 * 16000] for path in sorted(real_corpora.glob(f"LibriSpeech/*/{reader}/*/*.flac")))

    return {reader: itertools.cycle(of(reader)) for reader in (ANNA, BEN, CARA)}


def episode(path, voices, *readers):
    samples, spans = joined([next(voices[reader]) for reader in readers], pause=0.15)
    corpora.write_audio(path, samples)
    return {path.stem: list(zip(spans, readers, strict=True))}


def readers_by_segment(recipe, truth):
    """Each segment's speaker and its one true reader."""
    found = {}
    for path in recipe.work.glob("data/manifests/*_supervisions_*"):
        for name, each in recipe.records("manifests", path.name[:-9].rpartition("_")[2], "supervisions").items():
            start, end = each["start"], each["start"] + each["duration"]
            (reader,) = {who for (a, b), who in truth[each["recording_id"]] if min(b, end) - max(a, start) > 0.4}
            found[name] = each.get("speaker"), reader
    return found


def longform(tmp_path, *options):
    common = "--recipe", "longform", "--corpus-dir", tmp_path / "talks", "--transcriber", "none", "--dev-fraction", "0"
    return Recipe(tmp_path / "work", *common, *options)


@pytest.mark.hub
def test_voices_keep_their_names_as_episodes_are_added(voices, tmp_path):
    truth = episode(tmp_path / "talks/one.flac", voices, *[ANNA, BEN] * 3)
    recipe = longform(tmp_path, *FIND)
    assert "voices found: 2" in online(recipe, "--stop-stage", "1")
    before, listened = readers_by_segment(recipe, truth), recipe.snapshot(TURNS)

    truth |= episode(tmp_path / "talks/two.flac", voices, *[CARA, BEN] * 3)
    recipe.run("--stop-stage", "1")
    after = readers_by_segment(recipe, truth)
    assert before.items() <= after.items() and len(set(after.values())) == len(dict(after.values())) == 3
    assert len(after) >= 11 and len(listened) == 1

    listened = recipe.snapshot(TURNS)
    corpora.write_audio(tmp_path / "known/<b>Cara.wav", np.concatenate([next(voices[CARA]) for _ in range(2)]))
    for name in ("Ben", "his twin"):
        corpora.write_audio(tmp_path / f"known/{name}.wav", np.concatenate([next(voices[BEN]) for _ in range(2)]))
    (recipe.work / "corrections.tsv").write_text("id\ttext\n" + "".join(f'{name}\t"Hi" | you\n' for name in after))
    output = recipe.run("--known-speakers", tmp_path / "known", "--make", "ljspeech rttm", "--report", "true")
    names = {reader: name for name, reader in readers_by_segment(recipe, truth).values()}
    assert names[CARA] == "<b>Cara" and names[BEN].startswith("voice_") and "as near to Ben and his twin" in output
    assert not rewritten(listened, recipe.snapshot(TURNS)) and recipe.script("validate.py").returncode == 0
    with (recipe.work / "data/ljspeech/train/metadata.csv").open() as table:
        rows = list(csv.reader(table, delimiter="|"))
    assert len(rows) == len(after) and {row[1] for row in rows} == set(names.values())
    assert all(soundfile.info(recipe.work / f"data/ljspeech/train/wavs/{row[0]}.wav").duration >= 2 for row in rows)
    with opened(recipe) as page:
        assert "<b>Cara" in page.inner_text("body") and len(page.query_selector_all("#voices ~ article audio")) >= 6

    # The export's turns, given back, need no model.
    shutil.copy(recipe.work / "data/rttm/train/turns.rttm", tmp_path / "talks")
    again = longform(tmp_path, "--speakers", "given")
    again.work = tmp_path / "again"
    again.run("--stop-stage", "1")
    assert {reader: name for name, reader in readers_by_segment(again, truth).values() if name} == names


@pytest.mark.hub
def test_turns_are_the_default_and_a_tables_speaker_is_the_main_voice(voices, tmp_path):
    truth = episode(tmp_path / "talks/one.flac", voices, ANNA, ANNA, BEN, ANNA, ANNA, BEN, ANNA)
    (tmp_path / "talks/talks.csv").write_text("path,speaker\none.flac,Anna\n")
    online(recipe := longform(tmp_path), "--stop-stage", "1")
    assert set(readers_by_segment(recipe, truth).values()) == {("Anna", ANNA), (None, BEN)}
    recipe.run("--stop-stage", "1", *FIND, "--num-speakers", "2")
    assert set(readers_by_segment(recipe, truth).values()) == {("Anna", ANNA), ("voice_0002", BEN)}


@pytest.mark.hub
def test_clips_get_speakers_and_scores_find_the_wrong_ones(voices, tmp_path):
    for reader, number in itertools.product(voices, range(5)):
        corpora.write_audio(tmp_path / f"corpus/{number}{reader}.flac", next(voices[reader]))
    recipe = corpora.custom_recipe(tmp_path / "corpus", *FIND, "--dev-fraction", "0.3")
    online(recipe, "--stop-stage", "1")
    sides = [
        {(e["speaker"], n[1:]) for n, e in recipe.records("manifests", s, "supervisions").items()}
        for s in ("train", "dev")
    ]
    assert sorted(map(len, sides)) == [1, 2] and len(dict(sides[0] | sides[1])) == 3

    corpora.write_audio(tmp_path / "corpus/both.flac", np.r_[next(voices[ANNA]), next(voices[BEN])[:40000]])
    stated = {path.name: path.stem[1:] for path in tmp_path.glob("corpus/*")} | {
        "both.flac": ANNA,
        f"0{BEN}.flac": CARA,
    }
    (tmp_path / "corpus/table.csv").write_text("path,speaker\n" + "".join(f"{a},{b}\n" for a, b in stated.items()))
    recipe = corpora.custom_recipe(tmp_path / "corpus", "--speaker-model", RESEMBLYZER)
    recipe.work = tmp_path / "scored"
    output = recipe.run("--scores", "other_voice speaker_match speaker_embedding", "--make", "parquet")
    assert "does nothing" not in output
    table = pyarrow.parquet.read_table(recipe.work / "data/parquet/train")
    rows = {row["id"]: row for row in table.to_pylist()}
    assert [name for name, row in rows.items() if row["other_voice"] > 0.25] == ["both"]
    assert [name for name, row in rows.items() if row["speaker_match"] < 0.4] == [f"0{BEN}"]
    assert Counter(len(row["speaker_embedding"]) for row in rows.values()) == {256: 16}
    assert f"| `{ANNA}` |" in (recipe.work / "data/parquet/README.md").read_text()


def test_a_model_that_cannot_be_had_stops_the_run_before_any_work(tmp_path):
    corpora.write_audio(tmp_path / "talks/a.wav", corpora.noise(48000))
    (model := tmp_path / "turns.onnx").write_text("not a model")
    recipe, offline = longform(tmp_path, "--stop-stage", "1"), warm_environment(HF_HUB_CACHE=str(tmp_path / "hub"))
    assert "--turns-model FILE" in recipe.fail(env=offline)
    message = recipe.fail("--speakers", "find", "--turns-model", model, env=offline)
    assert "--speaker-model FILE" in message and "--speakers turns" in message
    assert not recipe.snapshot("state/stamps/manifests/**/*")
    assert "is not pyannote's segmentation model" in recipe.fail("--speakers", "turns", "--turns-model", model)


def test_the_spectra_show_changes_that_the_segmentation_model_would_miss(real_corpora):
    """All is given as one track. The readers are of the other set than those that the threshold was set on."""
    readers = sorted(real_corpora.glob("LibriSpeech/test-clean/*"))
    clips = [at_16k(min(reader.rglob("*.flac")))[: 6 * 16000] for reader in readers]
    samples, spans = joined([0.05 * clip / clip.std() for clip in clips], pause=0.15)
    pieces = pieces_of([Turn(0, len(samples) // 160, 0)], samples)
    found, starts = likely_changes(pieces, samples), [100 * start for start, _ in spans[1:]]
    hits = sum(any(abs(at - start) < 70 for at in found) for start in starts)
    assert hits >= 0.8 * len(starts) and len(found) - hits < 0.3 * (len(pieces) - len(clips))
