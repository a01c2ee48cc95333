"""local/validate.py and local/relocate.py."""

import json
import shutil

import h5py
import lhotse

from support import corpora
from support.corpora import DEV
from support.driving import Recipe, assert_same_arrays, rewritten
from support.references import validate_with_data

VQ = "vq_fbank_layer2_cb2"


def flip(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def test_a_sound_work_directory_passes_unchanged(finished_once):
    before = finished_once.snapshot()
    result = finished_once.script("validate.py")
    assert result.returncode == 0 and "files are sound" in result.stdout and finished_once.snapshot() == before


def test_a_flipped_byte_is_found_named_and_redone(finished):
    expected = finished.arrays("fbank"), finished.arrays(VQ)
    first, *_, last = finished.records(VQ).values()
    flip(first["features"]["storage_path"], int(first["features"]["storage_key"].split(",")[0]) + 100)
    indexes = last["custom"]["codebook_indexes"]["array"]
    lhotse.features.io.close_cached_file_handles()
    with h5py.File(indexes["storage_path"]) as file:
        offset = file[indexes["storage_key"]].id.get_offset()
    flip(indexes["storage_path"], offset + 3)
    flip(finished.manifest("codec", DEV), 200)
    assert finished.run().count("up to date") == 10

    result = finished.script("validate.py")
    lines = result.stdout.splitlines()
    assert result.returncode == 1 and len(lines) == 3
    assert lines[0].endswith(f".lca: its checksum is wrong; damaged cuts: {first['id']}")
    assert finished.manifest("codec", DEV).name in lines[1] and lines[2].endswith(f"damaged cuts: {last['id']}")

    before = finished.snapshot("state/stamps/**/shards/*")
    assert "3 results are marked" in finished.script("validate.py", "--redo").stderr
    assert "validation found it damaged" in finished.run()
    assert len(rewritten(before, finished.snapshot("state/stamps/**/shards/*"))) == 2
    assert finished.script("validate.py").returncode == 0
    assert_same_arrays(finished.arrays("fbank"), expected[0])
    assert_same_arrays(finished.arrays(VQ), expected[1])


def test_missing_audio_and_wrong_accounts_are_found(finished, corpus):
    next(corpus.rglob("100-1-0000.flac")).unlink()
    (stamp,) = finished.work.glob(f"state/stamps/normalize/*{DEV}.json")
    stamp.write_text(stamp.read_text().replace('"kept":{"utterances":8', '"kept":{"utterances":7'))
    output = finished.script("validate.py").stdout
    assert "100-1-0000.flac is missing, for 100-1-0000" in output
    assert "it has 8 records, but its stage gave out 7" in output and "in is not out + rejects" in output


def test_a_copy_with_new_times_is_repaired_without_recomputing(finished, corpus, tmp_path):
    stereo = corpora.noise(32000).reshape(-1, 2)
    corpora.add_utterance(corpus, "9-1-stereo", stereo, set_name=DEV)
    finished.run("--skip-stages", "7 8 9")
    finished.run("--num-codebooks", "1")  # the first folder of indexes is now of other settings
    expected = finished.arrays(VQ)
    new = tmp_path / "new"
    for folder in (corpus, finished.work):
        shutil.copytree(folder, new / folder.name, symlinks=True, copy_function=shutil.copyfile)
        shutil.rmtree(folder)

    moved = Recipe(new / "work")
    computed = moved.snapshot("state/stamps/[!m]*/**/shards/*") | moved.snapshot("exp/vq/**/*.pt")
    assert "is not a folder" in moved.script("relocate.py").stderr
    assert "does not hold the audio" in moved.script("relocate.py", "--corpus-dir", _other_corpus(tmp_path)).stderr
    result = moved.script("relocate.py", "--corpus-dir", new / "corpus")
    assert result.returncode == 0 and "manifests of other settings" in result.stdout, result.stderr

    for path in moved.work.glob("data/*/*.jsonl.gz"):
        manifest = lhotse.load_manifest(path)
        validate_with_data(manifest)
        text = json.dumps(list(manifest.to_dicts()))
        assert text.count(str(tmp_path)) == text.count(str(new))
    assert_same_arrays(moved.arrays(VQ), expected)
    assert moved.run().count("up to date") == 10 and moved.script("validate.py").returncode == 0
    assert moved.snapshot("state/stamps/[!m]*/**/shards/*") | moved.snapshot("exp/vq/**/*.pt") == computed

    # A file that really changes is still noticed.
    corpora.add_utterance(new / "corpus", "9-1-stereo", stereo[::-1], None, set_name=DEV)
    assert f"fbank {DEV}: the audio or its cuts changed" in moved.run("--stop-stage", "4")


def _other_corpus(tmp_path):
    for name in (corpora.TRAIN, DEV):
        corpora.add_utterance(tmp_path / "other", "1-1-1", corpora.noise(800), set_name=name)
    return tmp_path / "other"


def test_a_demo_is_moved_with_the_corpus_inside_it(tmp_path):
    Recipe(tmp_path / "old").run("--stop-stage", "4", "--demo-utterances", "4")
    moved = Recipe(shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copyfile))
    shutil.rmtree(tmp_path / "old")
    archives = moved.snapshot("**/*.lca")
    assert moved.script("relocate.py").returncode == 0
    lhotse.validate(moved.cuts("fbank", "train"), read_data=True)
    assert moved.run("--stop-stage", "4").count("up to date") == 5 and moved.snapshot("**/*.lca") == archives
