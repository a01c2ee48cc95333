"""Indexes, quantizers and features that were made by other tools."""

import contextlib
import shutil

import lhotse
import multi_quantization
import numpy as np
import torch

import khumbu
from khumbu.features.loading import load_features
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from support import corpora, elsewhere, models
from support.corpora import TRAIN
from support.driving import Recipe, assert_same_arrays

VQ = "vq_fbank_layer2_cb2"


def test_indexes_are_joined_on_the_audio_and_a_missing_one_is_named(finished, tmp_path):
    cuts = list(finished.cuts("cuts"))
    expected = elsewhere.icefall_indexes(tmp_path / "theirs", cuts[1:], codebooks=2)
    missing = cuts[0].id
    output = finished.run("--stage", "7", "--codebook-indexes", tmp_path / "theirs", "--teacher", "no/teacher")
    assert_same_arrays(finished.arrays(VQ), expected)
    assert finished.rejects() == [(missing, "codebooks", "no cut of this audio is in --codebook-indexes")]
    assert "in 60 " in output and "out 59 " in output
    assert "give --num-codebooks 2" in finished.fail("--stage", "9", "--num-codebooks", "8")


def test_their_indexes_load_for_a_segment_that_starts_late(tmp_path):
    corpus = tmp_path / "corpus"
    corpora.write_audio(corpus / "long.wav", corpora.noise(160000))
    (corpus / "table.csv").write_text("path,start,end,text\nlong.wav,1,4,A\nlong.wav,5,8,B\n")
    recipe = corpora.custom_recipe(corpus)
    recipe.run()
    expected = elsewhere.icefall_indexes(tmp_path / "theirs", recipe.cuts("cuts", "train"))
    recipe.run("--stage", "9", "--codebook-indexes", tmp_path / "theirs/cuts-vq.jsonl.gz")
    assert_same_arrays(recipe.arrays("vq_fbank_layer9_cb8", "train"), expected)
    assert {indexes.shape for indexes in expected.values()} == {(150, 8)}
    before = recipe.snapshot("data/vq*/*/*.h5")
    recipe.run("--stage", "9", "--codebook-indexes", shutil.copytree(tmp_path / "theirs", tmp_path / "copy"))
    assert recipe.snapshot("data/vq*/*/*.h5") == before


def test_features_of_whole_recordings_and_their_musan(tmp_path):
    audio = corpora.write_audio(tmp_path / "long.wav", corpora.noise(160000) * np.linspace(0.1, 3, 160000))
    recordings = lhotse.RecordingSet.from_recordings([lhotse.Recording.from_file(audio)])
    segments = lhotse.SupervisionSet.from_segments([lhotse.SupervisionSegment("a", "long", 5, 3, text="A")])
    (fbank := tmp_path / "fbank").mkdir()
    whole = lhotse.CutSet.from_manifests(recordings, segments).compute_and_store_features(lhotse.Fbank(), fbank / "f")
    whole.trim_to_supervisions().to_file(fbank / "cuts_train.jsonl.gz")
    whole.drop_supervisions().to_file(fbank / "musan_cuts.jsonl.gz")
    sets = "--train-sets", "train", "--dev-sets", ""
    recipe = Recipe(tmp_path / "work", "--recipe", "custom", "--fbank-dir", fbank, *sets)
    recipe.run()
    (cut,) = jsonl.read(recipe.manifest("fbank", "train"), Cut)
    np.testing.assert_array_equal(load_features(cut), whole[0].load_features()[500:800])
    assert len(load_features(next(jsonl.read(recipe.work / "data/fbank/musan_cuts.jsonl.gz", Cut)))) == 1000
    assert recipe.script("validate.py").returncode == 0


def test_their_features_and_their_quantizer_without_stages_0_to_8(spoken_corpus, tiny_teacher, tmp_path):
    fbank = elsewhere.icefall_fbank(tmp_path / "icefall", spoken_corpus)
    with contextlib.chdir(tmp_path / "icefall"):
        theirs = lhotse.load_manifest(fbank / f"librispeech_cuts_{TRAIN}.jsonl.gz").to_eager()
        features = {cut.id: cut.load_features() for cut in theirs}
    torch.manual_seed(0)
    quantizer = multi_quantization.Quantizer(32, 256, 2)
    torch.save(quantizer.state_dict(), tmp_path / "quantizer.pt")

    given = "--fbank-dir", fbank, "--quantizer", tmp_path / "quantizer.pt", "--teacher-precision", "float32"
    recipe = Recipe(tmp_path / "work", "--recipe", "mini_librispeech", "--teacher", tiny_teacher, *given)
    assert "give --num-codebooks 2" in recipe.fail("--stage", "9", "--embedding-layer", "2")
    output = recipe.run("--stage", "4", "--stop-stage", "4", "--embedding-layer", "2", "--num-codebooks", "2")
    assert f"40 cuts of {TRAIN} in --fbank-dir match none of ours" in output
    recipe.run("--stage", "9", "--perturb-speed")

    cuts = recipe.cuts(VQ)
    assert_same_arrays({cut.id: cut.load_features() for cut in cuts}, features)
    assert not list(recipe.work.glob("data/fbank/*/*.lca"))
    indexes_of = khumbu.teacher_indexes(recipe.work)
    for cut in [cut for cut in cuts if "_sp" not in cut.id][:3]:
        samples = cut.load_audio()[0]
        np.testing.assert_array_equal(indexes_of(samples), cut.load_codebook_indexes())
        embeddings = torch.tensor(models.hidden_states(tiny_teacher, samples)[2])
        both = torch.tensor(cut.load_codebook_indexes()), quantizer.encode(embeddings)
        ours, reference = ((quantizer.decode(codes) - embeddings).square().sum().item() for codes in both)
        assert ours <= 1.01 * reference
