"""Kaldi data directories, by Kaldi's rules. tests/interop has Kaldi's own checks of them."""

import io
import shutil
import struct
import subprocess

import numpy as np
import pytest
import soundfile

from support import corpora
from support.corpora import TRAIN


def tables(recipe, set_name):
    """Each as a dict, having checked the order that Kaldi needs."""
    found = {}
    for path in filter(lambda path: path.is_file(), (recipe.work / "data/kaldi" / set_name).iterdir()):
        rows = [line.partition(" ")[::2] for line in path.read_text().splitlines()]
        assert [key for key, _ in rows] == sorted({key for key, _ in rows}, key=str.encode), path.name
        found[path.name] = dict(rows)
    assert list(found["utt2spk"].values()) == sorted(found["utt2spk"].values(), key=str.encode)
    assert found["utt2spk"] == {utt: speaker for speaker, utts in found["spk2utt"].items() for utt in utts.split()}
    return found


def test_speed_copies_and_features(finished):
    assert "out 68 " in finished.run("--stage", "10", "--kaldi-feats")
    found, features = tables(finished, TRAIN), finished.arrays("fbank")
    assert found["feats.scp"].keys() == found["text"].keys() == features.keys() and "utt2cut" not in found
    for name, place in found["feats.scp"].items():
        path, _, offset = place.rpartition(":")
        with open(path, "rb") as archive:
            archive.seek(int(offset))
            tag, _, rows, _, columns = struct.unpack("<5sbibi", archive.read(15))
            matrix = np.frombuffer(archive.read(4 * rows * columns), "<f4").reshape(rows, columns)
        assert tag == b"\0BFM " and rows == int(found["utt2num_frames"][name])
        np.testing.assert_array_equal(matrix, features[name])
    finished.run("--stage", "10", "--kaldi-feats", "false")
    assert "feats.scp" not in tables(finished, TRAIN)

    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    cut = next(cut for cut in finished.cuts("cuts") if cut.id.endswith("_sp0.9"))
    wav = subprocess.check_output(found["wav.scp"][cut.recording_id].removesuffix("|"), shell=True)
    heard, expected = soundfile.read(io.BytesIO(wav))[0], cut.load_audio()[0]
    assert abs(len(heard) - len(expected)) <= 2 and np.corrcoef(heard[:30000], expected[:30000])[0, 1] > 0.99


def test_awkward_ids_speakers_and_paths(tmp_path):
    recipe = corpora.awkward_recipe(tmp_path)
    assert "utt2cut gives ours" in recipe.run("--stop-stage", "10", "--skip-stages", "4 5 6 7 8 9")
    found = tables(recipe, "train")
    assert len(found["spk2utt"]) == 4 and recipe.rejects() == [
        ("r", "export", "its text has the word <s>, which Kaldi reserves")
    ]
    texts = {found["utt2cut"][utt]: text for utt, text in found["text"].items()}
    assert texts == {"z_1": "$(touch hacked)", "b": "B", "c": "C", "a": "D"}
    (command,) = (source for source in found["wav.scp"].values() if source.endswith("|"))
    assert subprocess.check_output(command[:-1], shell=True, cwd=tmp_path).startswith(b"RIFF")
    assert not list(tmp_path.rglob("hacked"))
