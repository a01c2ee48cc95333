"""data/tokenized in VALL-E's form, and the parts of it that other programs import."""

import pickle

import lhotse
import numpy as np
import pytest
import soundfile
import torch
import transformers

import khumbu
from support import tts_corpora
from support.driving import Recipe, environment

SETS = "train", "dev", "test"


@pytest.fixture(scope="module")
def tokenized(tmp_path_factory, tiny_encodec):
    folder = tmp_path_factory.mktemp("tts")
    recipe = Recipe(folder / "work", "--recipe", "ljspeech", "--corpus-dir", tts_corpora.ljspeech(folder, 7))
    recipe.run("--codec-model", tiny_encodec, "--token-types", "phonemes", "--split", "3", "--with-stress")
    return recipe


def joined(recipe, name):
    return lhotse.load_manifest(recipe.work / f"data/tokenized/cuts_{name}.jsonl.gz").to_eager()


def symbols(recipe):
    return (recipe.work / "data/tokenized/unique_text_tokens.k2symbols").read_text().split()[::2]


def assert_in_valles_form(recipe, count):
    cuts = [cut for name in SETS for cut in joined(recipe, name)]
    assert len(cuts) == count and symbols(recipe) == ["<eps>", *sorted({t for cut in cuts for t in cut.tokens})]
    for cut in cuts:
        codes, own = cut.load_features(), cut.supervisions[0]
        assert codes.dtype == np.int64 and codes.shape == ((cut.num_samples + 160) // 320, 8)
        assert cut.sampling_rate == 24000 and cut.load_audio().shape == (1, cut.num_samples)
        assert cut.tokens == own.tokens["text"] == khumbu.tokenize_prompt(own.normalized_text, recipe.work)
    return cuts


def test_the_joined_cuts_and_the_pieces(tokenized):
    priced = next(cut for cut in assert_in_valles_form(tokenized, 7) if cut.id == "LJ001-0001")
    assert (priced.supervisions[0].text, priced.supervisions[0].normalized_text) == (
        "It cost 12 dollars.",
        "It cost twelve dollars.",
    )
    assert any("ˈ" in token for token in priced.tokens)
    pieces = [lhotse.load_manifest(path) for path in sorted(tokenized.work.glob("data/tokenized/*_train.?.*"))]
    assert list(map(len, pieces)) == [2, 2, 1]
    assert [cut.id for piece in pieces for cut in piece] == list(tokenized.records("tokenized", "train"))
    assert tokenized.script("validate.py").returncode == 0


def test_a_prompt_with_tokens_that_training_lacked(tokenized):
    with pytest.warns(UserWarning, match="lacks .*ʒ"):
        assert "ʒ" in khumbu.tokenize_prompt("“measure”", tokenized.work)


def test_the_lhotse_extractor_gives_stage_5s_codes(tokenized, tiny_encodec):
    extractor = khumbu.EncodecExtractor(khumbu.EncodecExtractorConfig(str(tiny_encodec)))
    assert (extractor.frame_shift, extractor.feature_dim(24000)) == (320 / 24000, 8)
    extractor = pickle.loads(pickle.dumps(extractor))
    assert lhotse.FeatureExtractor.from_dict(extractor.to_dict()).config == extractor.config
    stored = tokenized.arrays("codec", "train")
    for cut in tokenized.cuts("cuts", "train"):
        np.testing.assert_array_equal(cut.compute_features(extractor), stored[cut.id])


def test_codes_back_to_audio(tokenized, tiny_encodec, tmp_path):
    cut = joined(tokenized, "test")[0]
    result = tokenized.script("decode_codes.py", cut.id, "--output", tmp_path / "heard.wav")
    assert result.returncode == 0, result.stderr
    heard, rate = soundfile.read(tmp_path / "heard.wav")
    with torch.no_grad():
        model = transformers.EncodecModel.from_pretrained(tiny_encodec)
        expected = model.decode(torch.tensor(cut.load_features().T)[None, None], [None]).audio_values[0, 0]
    assert rate == 24000
    np.testing.assert_allclose(heard, expected.clamp(-1, 1), atol=1e-4)
    assert "there is no cut nobody" in tokenized.script("decode_codes.py", "nobody").stderr


def test_the_table_keeps_its_ids_until_the_tokenizer_changes(tmp_path):
    recipe = Recipe(tmp_path / "work", "--recipe", "ljspeech", "--corpus-dir", tts_corpora.ljspeech(tmp_path))
    recipe.run("--skip-stages", "5", "--token-types", "phonemes", "--only-sets", "dev", "--split", "2")
    first = symbols(recipe)
    recipe.run("--skip-stages", "5")
    assert symbols(recipe)[: len(first)] == first and len(symbols(recipe)) > len(first)

    output = recipe.run("--skip-stages", "5", "--with-stress", "true", "--only-sets", "dev", "--split", "")
    assert "started afresh" in output and not (recipe.work / "data/tokenized/cuts_train.jsonl.gz").exists()
    assert not list(recipe.work.glob("data/tokenized/*_dev.?.*"))


def test_the_joined_cuts_never_mix_codecs(tiny_encodec, tmp_path):
    sets = "--train-sets", "train-clean-100 dev-clean", "--dev-sets", "", "--test-sets", "", "--token-types", "phonemes"
    recipe = Recipe(tmp_path / "work", "--recipe", "libritts", "--corpus-dir", tts_corpora.libritts(tmp_path), *sets)
    recipe.run("--codec-model", tiny_encodec)
    assert "cuts_train left out" in recipe.run("--bandwidth", "3", "--only-sets", "dev-clean")
    assert not (recipe.work / "data/tokenized/cuts_train.jsonl.gz").exists()
    recipe.run("--only-sets", "train-clean-100")
    assert [cut.num_features for cut in joined(recipe, "train")] == [4] * 6


@pytest.mark.long
@pytest.mark.hub
def test_the_real_ljspeech_with_the_real_mimi(real_corpora, tmp_path):
    recipe = Recipe(tmp_path, "--recipe", "ljspeech", "--corpus-dir", real_corpora / "LJSpeech-1.1")
    recipe.run("--codec", "mimi", "--vocab-size", "60", env=environment(HF_HUB_OFFLINE="0"))
    codes = np.concatenate([cut.load_features() for cut in joined(recipe, "train")])
    assert codes.shape[1] == 8 and len(np.unique(codes[:, 0])) > len(codes) / 4
    assert any(recipe.work.glob("exp/codec/round_trip/*.flac"))


def test_the_real_ljspeech(real_corpora, tiny_encodec, tmp_path):
    recipe = Recipe(tmp_path, "--recipe", "ljspeech", "--corpus-dir", real_corpora / "LJSpeech-1.1")
    recipe.run("--codec-model", tiny_encodec, "--vocab-size", "60")
    assert_in_valles_form(recipe, 12)
    assert (recipe.work / "data/lang_bpe_60/L_disambig.pt").exists()
