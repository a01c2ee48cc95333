"""The exports for trainers: read by their own libraries once the work directory is gone, and read back in."""

import gzip
import io
import json
import shutil

import lhotse
import numpy as np
import pytest
import soundfile

from khumbu.text.normalize import normalizer
from support import corpora
from support.corpora import DEV, TRAIN
from support.driving import Recipe, rewritten

VQ = "vq_fbank_layer2_cb2"


@pytest.fixture(scope="module")
def handed(finished_once, tmp_path_factory):
    """The exports in a place of their own, and by cut what they should hold."""
    folder = tmp_path_factory.mktemp("handed")
    recipe = Recipe(shutil.copytree(finished_once.work, folder / "work", symlinks=True))
    exports = "--exports", "shar webdataset parquet nemo", "--export-shard-seconds", "30"
    recipe.run("--stop-stage", "10", "--scores", "snr", *exports)
    assert recipe.script("validate.py").returncode == 0
    expected, codes, tokens = {}, recipe.arrays("codec"), recipe.records("tokenized")
    for cut in recipe.cuts(VQ):
        own = {
            "fbank": cut.load_features(),
            "codebook_indexes": cut.load_codebook_indexes(),
        }
        own |= {"codes": codes[cut.id]} if cut.id in codes else {}
        own |= {"text": cut.supervisions[0].text, "speaker": cut.supervisions[0].speaker, "snr": cut.snr}
        own["phonemes"] = tokens[cut.id.partition("_sp")[0]]["custom"]["tokens"]
        expected[cut.id] = own | ({"audio": cut.load_audio()[0]} if cut.id in codes else {})
    for name in ("shar", "webdataset", "parquet", "nemo"):
        shutil.move(recipe.work / "data" / name, folder / name)
    shutil.rmtree(recipe.work)
    return folder, expected


def assert_as_expected(found, expected, with_copies):
    assert found.keys() == {name for name in expected if with_copies or "_sp" not in name}
    for name, own in found.items():
        np.testing.assert_equal({key: own.get(key) for key in expected[name]}, expected[name])


def decoded(flac):
    return soundfile.read(io.BytesIO(flac), dtype="float32")[0]


def test_lhotse_reads_the_shar(handed):
    found = {}
    for cut in lhotse.CutSet.from_shar(in_dir=handed[0] / "shar" / TRAIN):
        found[cut.id] = {"audio": cut.load_audio()[0], "fbank": cut.load_features(), "phonemes": cut.tokens}
        found[cut.id] |= {name: cut.load_custom(name) for name in ("codes", "codebook_indexes") if cut.has_custom(name)}
        found[cut.id] |= {"text": cut.supervisions[0].text, "speaker": cut.supervisions[0].speaker, "snr": cut.snr}
        lhotse.validate(cut)
    assert_as_expected(found, handed[1], with_copies=True)


def test_webdataset_reads_its_shards(handed):
    import webdataset

    shards = sorted(map(str, (handed[0] / "webdataset" / TRAIN).iterdir()))
    found = {
        each["json"]["id"]: each["json"]
        | {key.removesuffix(".npy"): each[key] for key in each}
        | {"audio": decoded(each["flac"])}
        for each in webdataset.WebDataset(shards, shardshuffle=False).decode()
    }
    assert len(shards) > 3
    assert_as_expected(found, handed[1], with_copies=True)


def test_datasets_opens_the_parquet_by_its_card(handed, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets

    splits = datasets.load_dataset(str(handed[0] / "parquet"), cache_dir=tmp_path)
    assert (
        list(splits) == ["train_clean_5", "dev_clean_2"] and splits["dev_clean_2"].features["audio"] == datasets.Audio()
    )
    rows = splits["train_clean_5"].cast_column("audio", datasets.Audio(decode=False))
    found = {row["id"]: row | {"audio": decoded(row["audio"]["bytes"])} for row in rows}
    assert_as_expected(found, handed[1], with_copies=False)


@pytest.mark.parametrize("name", ["shar", "webdataset", "parquet", "nemo"])
def test_an_export_names_no_path_and_comes_back_as_the_same_corpus(handed, finished_once, name, tmp_path):
    for path in (handed[0] / name).rglob("*.*") if name != "nemo" else ():
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert bytes(tmp_path.parent) not in data
    recipe = Recipe(tmp_path / "work", "--recipe", "custom", "--corpus-dir", handed[0] / name)
    recipe.run("--stop-stage", "3")
    found = {
        cut.id: {"audio": cut.load_audio()[0], "snr": cut.snr, "text": own.text, "speaker": own.speaker}
        for cut in recipe.cuts("cuts")
        for own in cut.supervisions
    }
    keys = "audio", "snr", "text", "speaker"
    assert_as_expected(found, {n: {key: own.get(key) for key in keys} for n, own in handed[1].items()}, False)
    assert recipe.records("cuts", DEV).keys() == finished_once.records("cuts", DEV).keys()


def test_word_times_of_long_recordings_go_out_and_come_back(tmp_path):
    spans = {
        "talk": [(1.0, "anna", "Good morning"), (4.0, "ben", "“Thank” you"), (7.0, "anna", "Bye now")],
        "zoo": [(2.0, None, "A b")],
    }
    recordings, supervisions = [], []
    for number, (name, own) in enumerate(spans.items()):
        path = corpora.write_audio(
            tmp_path / f"corpus/{name}.flac", corpora.noise(441_000, number), 44100, subtype="PCM_24"
        )
        recordings.append(lhotse.Recording.from_file(path).to_dict())
        for start, speaker, text in own:
            words = [[word, start + place * 0.9, 0.8, 0.5] for place, word in enumerate(text.split())]
            supervisions.append(
                {
                    "id": f"{name}.{start}",
                    "recording_id": name,
                    "start": start,
                    "duration": 2,
                    "text": text,
                    "speaker": speaker,
                }
                | {"alignment": {"word": words}, "custom": {"text_source": f"{tmp_path}/models/whisper"}}
            )
    for kind, records in (("recordings", recordings), ("supervisions", supervisions)):
        (tmp_path / f"corpus/{kind}.jsonl").write_text("\n".join(map(json.dumps, records)))
    recipe = corpora.custom_recipe(tmp_path / "corpus", "--shard-seconds", "1", "--export-shard-seconds", "1")
    recipe.run("--stop-stage", "10", "--skip-stages", "5 6 7 8 9", "--exports", "ctm textgrid srt shar parquet")
    data, ours = recipe.work / "data", recipe.cuts("fbank", "train")
    assert (data / "ctm/train/words.ctm").read_text().splitlines()[:2] == [
        "talk 1 1.000 0.800 Good 0.5",
        "talk 1 1.900 0.800 morning 0.5",
    ]
    for cut, own in zip(lhotse.CutSet.from_shar(in_dir=data / "shar/train"), ours, strict=True):
        assert (cut.sampling_rate, cut.text_source, cut.supervisions[0].alignment["word"][1].start) == (
            44100,
            "whisper",
            0.9,
        )
        np.testing.assert_array_equal(cut.load_features(), own.load_features())

    plain, expected = normalizer(("quotes",)), [(name, *each) for name, own in spans.items() for each in own]
    for name in ("ctm", "textgrid", "srt"):
        corpus = shutil.copytree(data / name / "train", tmp_path / name / "corpus")
        for audio in (tmp_path / "corpus").glob("*.flac"):
            shutil.copy(audio, corpus)
        (back := corpora.custom_recipe(corpus)).run("--stop-stage", "1")
        found = back.records("manifests", "train", "supervisions").values()
        assert [(each["recording_id"], each["start"], each.get("speaker"), plain(each["text"])) for each in found] == [
            (recording, start, speaker if name != "ctm" else None, plain(text))
            for recording, start, speaker, text in expected
        ]
        assert name == "srt" or next(iter(found))["alignment"]["word"][1][:3] == ["morning", 1.9, 0.8]
    (back := Recipe(tmp_path / "back", "--recipe", "custom", "--corpus-dir", data / "parquet")).run("--stop-stage", "3")
    for cut, own in zip(back.cuts("cuts", "train"), recipe.cuts("cuts", "train"), strict=True):
        np.testing.assert_array_equal(cut.load_audio(), own.load_audio())
        assert [word.start for word in cut.supervisions[0].alignment["word"]] == [0, 0.9]

    before = recipe.snapshot("state/stamps/export/shar/*/shards/*")
    assert "out of date" in recipe.fail("--stage", "10", "--stop-stage", "10", "--num-mel-bins", "40")
    recipe.run("--stop-stage", "10", "--skip-stages", "5 6 7 8 9", "--num-mel-bins", "80", "--keep", "speaker!=ben")
    assert len(before) == 2 and len(rewritten(before, recipe.snapshot("state/stamps/export/shar/*/shards/*"))) == 1
    assert "data/srt is from an earlier run, and is kept up to date" in recipe.run(
        "--stage", "10", "--stop-stage", "10", "--exports", "ctm"
    )
    assert "Thank" not in (data / "srt/train/talk.srt").read_text()
