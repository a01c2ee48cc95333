import shutil
from pathlib import Path

import lhotse
import numpy as np
import pytest
from lhotse.recipes import prepare_musan

from support.corpora import noise, write_audio
from support.driving import Recipe
from support.references import assert_fbank_equals_lhotses

# Debian's asterisk-moh-opsound-wav: real music, at 8 kHz.
MUSIC = Path("/usr/share/asterisk/moh")


@pytest.fixture
def musan(tmp_path):
    folder = tmp_path / "musan"
    for name, seconds in {
        "music/fma/music-0": 25.5,
        "speech/gov/speech-0": 15,
        "noise/free/noise-0": 3,
        "noise/free/noise-1": 6,
    }.items():
        write_audio(folder / f"{name}.wav", noise(int(seconds * 16000), len(name)))
    (folder / "music/fma/ANNOTATIONS").write_text("music-0 blues,pop Y Some_Band\n")
    return folder


def assert_mixes(recipe):
    musan = lhotse.load_manifest(recipe.work / "data/fbank/musan_cuts.jsonl.gz")
    speech = recipe.cuts("fbank")
    mixed = lhotse.dataset.CutMix(musan, p=1.0, snr=(10, 20), preserve_id=True, pad_to_longest=False)(speech)
    for cut, clean in zip(mixed, speech, strict=True):
        assert [s.text for s in cut.supervisions] == [clean.supervisions[0].text]
        assert cut.load_features().shape == (clean.num_frames, 80)
        assert np.mean(cut.load_features() - clean.load_features()) > 0.01
    return musan


def test_windows_features_and_mixing(recipe, musan):
    recipe.run("--stop-stage", "4")
    assert "no MUSAN cuts are made" in (recipe.work / "exp/log/fbank/stage.log").read_text()
    output = recipe.run("--stop-stage", "4", "--musan-dir", musan)
    assert "cuts: MUSAN: utterances in 7 " in output and "no MUSAN" not in output

    expected = prepare_musan(musan)
    recordings = lhotse.combine(part["recordings"] for part in expected.values())
    windows = lhotse.CutSet.from_manifests(recordings).cut_into_windows(10.0).filter(lambda cut: cut.duration > 5)
    cuts = assert_mixes(recipe)
    assert sorted((c.recording_id, c.start, c.duration) for c in cuts) == sorted(
        (c.recording_id, c.start, c.duration) for c in windows
    )
    assert_fbank_equals_lhotses(cuts)
    assert list(recipe.records("manifests", "music", "supervisions").values()) == [
        s.to_dict() for s in expected["music"]["supervisions"]
    ]

    assert recipe.run("--stop-stage", "4").count("up to date") == 5
    recipe.run("--stop-stage", "4", "--num-mel-bins", "40", "--only-sets", "musan")
    assert lhotse.load_manifest(recipe.work / "data/fbank/musan_cuts.jsonl.gz")[0].load_features().shape[1] == 40
    assert [path.name for path in recipe.work.glob("data/fbank/*.gz") if "musan" not in path.name] == [], (
        "it had 80 bins"
    )


@pytest.mark.skipif(not MUSIC.is_dir(), reason="asterisk-moh-opsound-wav is not installed")
def test_real_music_mixes(recipe, tmp_path):
    shutil.copytree(MUSIC, tmp_path / "musan/music/opsound")
    recipe.run("--stop-stage", "4", "--musan-dir", tmp_path / "musan")
    assert len(assert_mixes(recipe)) > 50


def test_with_a_corpus_dir_it_is_downloaded_only_when_asked_for(corpus, tmp_path):
    sets = "--train-sets", "train-clean-5", "--dev-sets", "", "--test-sets", ""
    recipe = Recipe(
        tmp_path / "work", "--recipe", "librispeech", "--corpus-dir", corpus, "--mirror", tmp_path.as_uri(), *sets
    )
    assert "no MUSAN cuts are made" in recipe.run("--stop-stage", "4")
    message = recipe.fail("--stop-stage", "4", "--musan")
    assert "17/musan.tar.gz" in message and "--musan-dir" in message
