"""icefall's and k2's code, unmodified. The scripts run in their interpreter, which knows nothing of khumbu."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import corpora, models, tts_corpora
from support.corpora import DEV, TRAIN
from support.driving import ROOT, Recipe, environment

SCRIPTS = Path(__file__).with_name("scripts")
DISTILLATION = "egs/librispeech/ASR/pruned_transducer_stateless6"


def run(icefall, recipe_folder, script, *arguments, cwd=None):
    checkout, python = icefall
    variables = environment() | {"PYTHONPATH": f"{checkout}:{checkout / recipe_folder}", "PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run([python, script, *arguments], capture_output=True, text=True, env=variables, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr[-4000:]
    return result.stdout + result.stderr


def batches(icefall, recipe_folder, *arguments):
    output = run(icefall, recipe_folder, SCRIPTS / "data_module.py", *arguments, "--num-workers", "0")
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


@pytest.fixture(scope="module")
def librispeech(icefall, spoken_corpus, tiny_teacher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("icefall")
    # icefall's sampler for validation needs ten cuts.
    for source, target in ((TRAIN, "train-clean-100"), (TRAIN, "dev-clean"), (DEV, "dev-other")):
        shutil.copytree(spoken_corpus / source, folder / "LibriSpeech" / target)
    corpora.write_audio(folder / "musan/noise/noise-0.wav", corpora.noise(16000 * 25))
    recipe = Recipe(folder / "work", "--recipe", "librispeech", "--corpus-dir", folder / "LibriSpeech")
    recipe.run(
        *("--musan-dir", folder / "musan", "--test-sets", "", "--skip-stages", "5", "--vocab-size", "50"),
        *("--teacher", tiny_teacher, "--embedding-layer", "2", "--quantizer-steps", "2"),
    )
    return recipe


@pytest.mark.parametrize("teacher", ["wav2vec2", "Whisper"])
def test_the_librispeech_data_module_with_musan_and_indexes(icefall, librispeech, teacher, tmp_path):
    if teacher == "Whisper":
        shutil.copytree(librispeech.work, tmp_path / "work", symlinks=True)
        librispeech = Recipe(tmp_path / "work")
        librispeech.run("--teacher", models.save_whisper(tmp_path / "whisper"), "--skip-stages", "5")
    options = (
        "--manifest-dir",
        librispeech.work / "data/vq_fbank_layer2_cb8",
        "--max-duration",
        "20",
        "--num-buckets",
        "2",
    )
    found = batches(
        icefall,
        DISTILLATION,
        "asr_datamodule.LibriSpeechAsrDataModule",
        "train_clean_100_cuts",
        "dev_clean_cuts",
        *options,
        "--drop-last",
        "false",
    )
    train = [batch for batch in found if batch["part"] == "train"]
    assert sum(batch["cuts"] for batch in train) == 60 and 0 < sum(batch["mixed"] for batch in train) < 60
    assert all(batch["inputs"][2] == 80 and batch["indexes"][2] == 8 for batch in train)
    assert sum(batch["cuts"] for batch in found) == 80


def test_distillation_training(icefall, librispeech, tmp_path):
    data = (
        "--manifest-dir",
        librispeech.work / "data/vq_fbank_layer2_cb8",
        "--full-libri",
        "false",
        "--num-workers",
        "1",
    )
    options = "--enable-distillation", "true", "--spec-aug-time-warp-factor", "-1", "--num-epochs", "1"
    small = "--max-duration", "30", "--num-buckets", "2", "--tensorboard", "false", "--exp-dir", tmp_path
    model = "--bpe-model", librispeech.work / "data/lang_bpe_50/bpe.model"
    log = run(icefall, DISTILLATION, icefall[0] / DISTILLATION / "train.py", *data, *options, *small, *model)
    assert float(re.search(r"batch 0, loss\[.*?codebook_loss=([\d.]+)", log)[1]) > 0
    assert "Done!" in log and (tmp_path / "epoch-1.pt").exists()
    for checkpoint in tmp_path.glob("*.pt"):  # over a gigabyte each
        checkpoint.unlink()


def test_k2_maps_pieces_to_words_and_icefall_would_make_the_same_files(icefall, librispeech, tmp_path):
    lang = librispeech.work / "data/lang_bpe_50"
    sentence = next(iter(librispeech.cuts("cuts", "train-clean-100"))).supervisions[0].text
    for name in ("bpe.model", "words.txt"):
        shutil.copy(lang / name, tmp_path)
    local = "egs/librispeech/ASR/local"
    run(icefall, local, icefall[0] / local / "prepare_lang_bpe.py", "--lang-dir", tmp_path)
    for name in ("tokens.txt", "lexicon.txt", "lexicon_disambig.txt"):
        assert (lang / name).read_text() == (tmp_path / name).read_text()
    symbols = librispeech.work / "data/tokenized/unique_text_tokens.k2symbols"
    assert f"words: {sentence}\n" in run(icefall, "", SCRIPTS / "lexicon.py", lang, tmp_path, symbols, sentence)


def test_the_gigaspeech_data_module(icefall, real_corpora, tmp_path):
    corpora.write_audio(tmp_path / "musan/noise/noise-0.wav", corpora.noise(16000 * 25))
    audios = json.loads((real_corpora / "GigaSpeech/GigaSpeech.json").read_text())["audios"]
    few = [next(audio for audio in audios if subset in audio["subsets"]) for subset in ("{XL}", "{DEV}")]
    (corpus := tmp_path / "GigaSpeech").mkdir()
    (corpus / "GigaSpeech.json").write_text(json.dumps({"audios": few}))
    (corpus / "audio").symlink_to(real_corpora / "GigaSpeech/audio")
    recipe = Recipe(tmp_path / "work", "--recipe", "gigaspeech", "--corpus-dir", corpus)
    recipe.run("--train-sets", "XL", "--test-sets", "", "--musan-dir", tmp_path / "musan")
    options = (
        "--manifest-dir",
        recipe.work / "data/fbank",
        "--subset",
        "XL",
        "--drop-last",
        "false",
        "--num-buckets",
        "2",
    )
    found = batches(
        icefall,
        "egs/gigaspeech/ASR/zipformer",
        "asr_datamodule.GigaSpeechAsrDataModule",
        "train_cuts",
        "dev_cuts",
        *options,
    )
    expected = sum(len(recipe.records("fbank", name)) for name in ("XL", "DEV"))
    assert sum(batch["cuts"] for batch in found) == expected and any(batch["mixed"] for batch in found)


VALLE = "egs/wenetspeech4tts/TTS/valle"


@pytest.mark.parametrize("codec", ["EnCodec", "Mimi"])
def test_the_valle_data_module(icefall, tiny_encodec, tmp_path, codec):
    recipe = Recipe(tmp_path / "work", "--recipe", "ljspeech", "--corpus-dir", tts_corpora.ljspeech(tmp_path, 24))
    model = tiny_encodec if codec == "EnCodec" else models.save_mimi(tmp_path / "mimi")
    recipe.run("--dev-fraction", "0.5", "--codec-model", model, "--token-types", "phonemes")
    options = "--manifest-dir", recipe.work / "data/tokenized", "--num-buckets", "2", "--drop-last", "false"
    found = batches(icefall, VALLE, "tts_datamodule.TtsDataModule", "train_cuts", "dev_cuts", *options)
    assert sum(batch["cuts"] for batch in found) == 23
    assert all(batch["inputs"][2] == 8 and batch["tokens"] > 0 and batch["audio"] >= 24000 for batch in found)


def test_valles_collater_takes_what_its_inference_is_given(icefall, tmp_path):
    recipe = corpora.custom_recipe(corpora.table_corpus(tmp_path / "corpus", [{"text": "The button."}]))
    recipe.run("--stop-stage", "6", "--skip-stages", "4 5", "--token-types", "phonemes")
    symbols = recipe.work / "data/tokenized/unique_text_tokens.k2symbols"
    output = run(icefall, VALLE, ROOT / "local/bin/valle_infer.py", recipe.work, SCRIPTS / "valle_prompt.py", symbols)
    assert f"tokens: {len(recipe.records('tokenized', 'train')['u0']['custom']['tokens']) + 2}" in output
