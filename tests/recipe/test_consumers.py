"""Each export gives its consumer's dataset class a batch, from a corpus of mixed rates with speed copies and codes."""

import io
import json
import shutil
import subprocess
import tarfile
from collections import Counter

import lhotse
import numpy as np
import pytest
import soundfile
import soxr
from lhotse import dataset
from lhotse.dataset.collation import collate_custom_field

from support import corpora, models
from support.driving import Recipe

RATES = 24000, 24000, 48000, 24000, 16000, 24000
EXPORTS = "--exports", "shar webdataset parquet kaldi nemo"
TO_EXPORT = "--stop-stage", "10", "--skip-stages", "7 8 9"


@pytest.fixture(scope="module")
def exported_once(tmp_path_factory, spoken_corpus):
    folder, rows = tmp_path_factory.mktemp("consumers"), ["id,path,split,text,speaker,language,note"]
    for number, path in enumerate(sorted(spoken_corpus.rglob("*.flac"))[:12]):
        samples = np.resize(soundfile.read(path)[0], 51_111 + 1_003 * number)
        rate, name = RATES[number % 6], "../../clips/a" if number == 3 else f"u{number}"
        corpora.write_audio(folder / f"corpus/{number}.wav", soxr.resample(samples, 16000, rate), rate)
        rows.append(f"{name},{number}.wav,{'dev' if number > 9 else 'train'},Hi {number},s{number % 4},English,")
    (folder / "corpus/metadata.csv").write_text("\n".join([*rows[:9], rows[9] + "rare", *rows[10:]]))
    mimi = models.save_mimi(folder / "mimi")
    recipe = corpora.custom_recipe(folder / "corpus", "--codec-model", mimi, "--codec-codebooks", "4")
    recipe.run("--perturb-speed", "--token-types", "phonemes", "--max-shared-seconds", "100", *EXPORTS, *TO_EXPORT)
    return recipe


@pytest.fixture
def exported(exported_once, tmp_path):
    return Recipe(shutil.copytree(exported_once.work, tmp_path / "work"))


def shar(recipe):
    return lhotse.CutSet.from_shar(in_dir=recipe.work / "data/shar/train").to_eager()


def test_lhotses_datasets_take_the_shar(exported_once):
    cuts = shar(exported_once)
    assert len(cuts) == 30 and {(cut.sampling_rate, cut.recording.sampling_rate) for cut in cuts} == {(24000, 24000)}
    assert dataset.K2SpeechRecognitionDataset()[cuts]["inputs"].shape[::2] == (30, 80)
    heard = dataset.K2SpeechRecognitionDataset(input_strategy=dataset.AudioSamples())[cuts]
    assert heard["inputs"].shape == (30, round(24000 * max(cut.duration for cut in cuts)))
    batch = dataset.SpeechSynthesisDataset(return_tokens=True)[cuts]
    assert batch["text"][0].startswith("Hi ") and batch["tokens"][0][:2] == ["h", "aɪ"]
    codes, lengths = collate_custom_field(cuts, "codes", pad_value=-1)
    assert codes.shape[2] == 4 and lengths.tolist() == [int(cut.duration * 12.5 + 0.5) for cut in cuts]


def test_codes_are_cut_with_their_cut_and_none_is_lost(exported_once):
    stored = exported_once.arrays("codec", "train")
    for cut in (cut for cut in shar(exported_once) if cut.id in stored):
        np.testing.assert_array_equal(cut.codes.load(), stored[cut.id])
        np.testing.assert_array_equal(cut.truncate(offset=0.96, duration=2).load_custom("codes"), stored[cut.id][12:37])


def test_tokenized_cuts_end_with_their_audio_and_keep_all_their_codes(exported_once):
    stored = exported_once.arrays("codec", "train")
    for cut in exported_once.cuts("tokenized", "train"):
        assert cut.end <= cut.recording.duration + 1e-6 and len(cut.load_features()) == cut.num_frames
        np.testing.assert_array_equal(cut.features.load(), stored[cut.id])
        lhotse.validate(cut, read_data=True)


@pytest.mark.parametrize(("name", "ending"), [("shar", "recording*.tar"), ("webdataset", "*.tar")])
def test_a_shard_has_an_utterance_once_and_no_name_leaves_its_folder(exported_once, name, ending):
    speeds = []
    for path in (exported_once.work / "data" / name / "train").glob(ending):
        with tarfile.open(path) as tar:
            names = [each.removesuffix(".flac") for each in tar.getnames() if each.endswith(".flac")]
        assert len({each.partition("_sp")[0] for each in names}) == len(names) == 10 and "/" not in "".join(names)
        speeds.append(Counter(each.partition("_sp")[2] for each in names))
    assert len(speeds) == 3 and min(map(len, speeds)) > 1


@pytest.mark.parametrize("name", ["webdataset", "parquet"])
def test_datasets_takes_a_batch_of_every_split(exported_once, name, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets

    folder = str(exported_once.work / "data" / name)
    audio, codes = ("flac", "codes.npy") if name == "webdataset" else ("audio", "codes")
    features = datasets.load_dataset_builder(folder, cache_dir=tmp_path).info.features
    if name == "webdataset":  # as audio it would need torchcodec, which is built for one torch and one FFmpeg
        assert features[audio] == datasets.Audio()
        features[audio] = datasets.Value("binary")
    splits = datasets.load_dataset(folder, cache_dir=tmp_path, features=features)
    for split, size in (("train", 30 if name == "webdataset" else 10), ("dev", 2)):
        batch = splits[split].data.to_pydict()
        flacs = [each["bytes"] if name == "parquet" else each for each in batch[audio]]
        assert [soundfile.info(io.BytesIO(each)).samplerate for each in flacs] == [24000] * size
        assert {np.shape(each)[1] for each in batch[codes]} == {4}
    assert "rare" in ([each["note"] for each in splits["train"]["json"]] if "web" in name else splits["train"]["note"])


def test_datasets_and_webloader_take_the_tars_without_their_card(exported_once, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets
    import webdataset

    shards = sorted(map(str, (exported_once.work / "data/webdataset/train").iterdir()))
    rows = datasets.load_dataset("webdataset", data_files=shards, split="train", streaming=True)
    assert {"codes.npy", "fbank.npy"} <= rows.features.keys() and "speed" in rows.features["json"]
    samples = webdataset.WebDataset(shards, shardshuffle=False).decode().to_tuple("txt", "codes.npy", "fbank.npy")
    texts, codes, _ = next(
        iter(
            webdataset.WebLoader(
                samples.batched(30, collation_fn=lambda b: list(zip(*b, strict=True))), batch_size=None
            )
        )
    )
    assert len(texts) == len(codes) == 30


def test_kaldi_gets_one_rate_and_nemo_its_key_for_the_language(exported_once):
    sources = [
        line.split(" ", 1)[1] for line in (exported_once.work / "data/kaldi/train/wav.scp").read_text().splitlines()
    ]
    for source in sources[::2] if shutil.which("ffmpeg") else pytest.skip("needs ffmpeg"):
        data = subprocess.check_output(source[:-1], shell=True) if source.endswith("|") else None
        assert soundfile.info(io.BytesIO(data) if data else source).samplerate == 24000
    records = list(map(json.loads, (exported_once.work / "data/nemo/train/manifest.json").read_text().splitlines()))
    assert {(each["lang"], each.get("language")) for each in records} == {("en", None)}


def test_the_sample_rate_is_that_of_all_exported_audio(exported):
    exported.run(*TO_EXPORT, "--sample-rate", "16000", "--exports", "shar kaldi")
    cuts = shar(exported)
    assert {cut.load_audio().shape[1] == round(16000 * cut.duration) and cut.has_features for cut in cuts} == {True}
    assert (exported.work / "data/kaldi/dev/wav.scp").read_text().count("-ar 16000") == 1
    assert "fbank as a custom field" in exported.run(*TO_EXPORT, "--sample-rate", "22050")
    assert {(cut.sampling_rate, cut.load_custom("fbank").shape[1]) for cut in shar(exported)} == {(22050, 80)}


def test_tokens_go_out_without_audio(exported, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets

    exported.run(*TO_EXPORT, "--export-audio", "false")
    for name in ("shar", "webdataset", "parquet"):
        assert not any(b"fLaC" in path.read_bytes() for path in (exported.work / "data" / name).glob("*/*"))
    assert collate_custom_field(shar(exported), "codes", pad_value=-1)[0].shape[::2] == (30, 4)
    for name, column in (("webdataset", "codes.npy"), ("parquet", "codes")):
        rows = datasets.load_dataset(str(exported.work / "data" / name), cache_dir=tmp_path)["dev"]
        assert np.shape(rows[0][column])[1] == 4


def test_what_dev_has_against_keep_is_said(exported):
    output = exported.run(*TO_EXPORT, "--keep", "speaker!=s2", "--exports", "nemo")
    assert "dev is exported with utterances that fail speaker!=s2: 1" in output


@pytest.mark.parametrize("exports", ["nemo kaldi", "srt"], ids=["named", "from earlier"])
def test_relocating_repairs_nemos_manifest_and_kaldis_tables(tmp_path, exports):
    recipe = corpora.custom_recipe(corpora.table_corpus(tmp_path / "old", [{"text": "A"}, {"text": "B"}]))
    for each in ("nemo kaldi", exports):
        recipe.run("--stop-stage", "10", "--skip-stages", "4 5 6 7 8 9", "--exports", each)
    (tmp_path / "old").rename(tmp_path / "new")
    output = recipe.script("relocate.py", "--corpus-dir", tmp_path / "new").stdout
    records = map(json.loads, (recipe.work / "data/nemo/train/manifest.json").read_text().splitlines())
    assert [each["audio_filepath"] for each in records] == [f"{tmp_path}/new/u{n}.wav" for n in range(2)]
    is_whole = str(tmp_path / "old") not in (recipe.work / "data/kaldi/train/wav.scp").read_text()
    assert is_whole and "all paths are repaired" in output
    assert recipe.script("validate.py").returncode == 0


def test_odd_values_stay_what_they_are(tmp_path):
    cells = [("1.1", "3.50"), ("1.10", "4.25"), ("2", "4.00")]
    rows = [{"text": r"Open C:\new\house\Now", "label": label, "mos": mos} for label, mos in cells]
    recipe = corpora.custom_recipe(corpora.table_corpus(tmp_path / "corpus", rows))
    recipe.run("--stop-stage", "10", "--skip-stages", "4 5 6 7 8 9", "--exports", "srt", "--keep", "label!=1.1")
    assert [cut["custom"] for cut in recipe.records("cuts", "train").values()] == [
        {"label": "1.10", "mos": 4.25},
        {"label": "2", "mos": 4.0},
    ]
    back = shutil.copytree(recipe.work / "data/srt/train", tmp_path / "back/corpus")
    assert (back / "u1.srt").read_text() == f"1\n00:00:00,000 --> 00:00:01,500\n{rows[0]['text']}\n\n"
    for name in ("u1.wav", "u2.wav"):
        shutil.copy(tmp_path / "corpus" / name, back)
    (again := corpora.custom_recipe(back)).run("--stop-stage", "1")
    assert {each["text"] for each in again.records("manifests", "train", "supervisions").values()} == {rows[0]["text"]}


def test_an_earlier_export_loses_what_the_corpus_loses_until_it_is_deleted(tmp_path):
    corpus = corpora.table_corpus(tmp_path / "corpus", [{"text": "Kept"}, {"text": "Withdrawn"}])
    recipe, to_export = corpora.custom_recipe(corpus), ("--stop-stage", "10", "--skip-stages", "4 5 6 7 8 9")

    def holders():
        files = (path for path in recipe.work.rglob("*") if path.suffix in (".tar", ".parquet"))
        return [path for path in files if b"Withdrawn" in path.read_bytes()]

    recipe.run(*to_export, "--exports", "parquet webdataset")
    assert holders()
    (table,) = corpus.glob("*.csv")
    table.write_text("".join(line for line in table.read_text().splitlines(True) if "Withdrawn" not in line))
    assert "data/webdataset is from an earlier run" in recipe.run(*to_export, "--exports", "parquet")
    assert not holders() and list(recipe.work.glob("data/webdataset/train/*.tar"))
    shutil.rmtree(recipe.work / "data/webdataset")
    recipe.run(*to_export)
    assert not list(recipe.work.rglob("*.tar")) and recipe.run(*to_export).count(" up to date\n") == 5
