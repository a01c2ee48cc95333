"""What a trainer is pointed at agrees with itself, and nothing that is fitted or scored rests on dev or test."""

import json
import re
import resource
import shutil
import subprocess
import sys

import pytest
import torch

from khumbu.recipe.running import start_run
from khumbu.training import checkpoints
from support import corpora, models
from support.corpora import DEV, TRAIN
from support.driving import ROOT, Recipe, environment
from support.students import TINY

VQ = "vq_fbank_layer2_cb2"
TO_BPE = "--stop-stage", "6", "--skip-stages", "4 5", "--token-types", "bpe"


def forms(recipe, folder):
    """For each manifest there: its mel bins, as they load, and whether its text is in capitals."""
    sets = [name for name in (TRAIN, DEV) if any(recipe.work.glob(f"data/{folder}/*_{name}.jsonl.gz"))]
    cuts = (next(iter(recipe.cuts(folder, name))) for name in sets)
    return [(cut.load_features().shape[1], cut.supervisions[0].text.isupper()) for cut in cuts]


def test_stage_9s_folder_stays_as_it_is_until_stage_9_is_run(finished):
    finished.run("--stage", "2", "--stop-stage", "4", "--num-mel-bins", "40", "--text-rules", "lower")
    finished.clean()
    assert (forms(finished, "fbank"), forms(finished, VQ)) == ([(40, False)] * 2, [(80, True)] * 2)
    finished.run("--skip-stages", "5 6")
    assert forms(finished, VQ) == [(40, False)] * 2 and finished.script("validate.py").returncode == 0


def test_a_run_on_some_sets_leaves_no_other_set_of_other_settings(finished):
    only_dev, archives = ("--only-sets", DEV, "--skip-stages", "5 6"), finished.snapshot("data/**/*train*/*")
    assert "removed" not in finished.run(*only_dev, "--force", "--stage", "4", "--stop-stage", "4")
    assert f"removed data/fbank/librispeech_cuts_{TRAIN}" in finished.run(
        "--stop-stage", "4", *only_dev, "--num-mel-bins", "40"
    )
    assert (forms(finished, "fbank"), forms(finished, VQ)) == ([(40, True)], [(80, True)] * 2)
    finished.run("--num-mel-bins", "80")
    assert forms(finished, "fbank") == [(80, True)] * 2 and finished.snapshot("data/**/*train*/*") == archives


@pytest.fixture
def own(spoken_corpus, tmp_path):
    """A corpus of train/ and test/, in which one training clip has a word of its own."""
    for number, path in enumerate(sorted(spoken_corpus.rglob("*.flac"))[:14]):
        folder = tmp_path / "corpus" / ("train" if number < 11 else "test")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{number}.flac")
        (folder / f"{number}.txt").write_text("a zebra zebras" if number == 0 else f"one two {'ab'[number % 2]} three")
    return corpora.custom_recipe(tmp_path / "corpus", "--vocab-size", "19")


def move(recipe, source, target):
    for ending in ("flac", "txt"):
        (recipe.work.parent / f"corpus/{source}.{ending}").rename(recipe.work.parent / f"corpus/{target}.{ending}")


def test_nor_does_it_leave_training_cuts_that_are_now_in_test(own):
    own.run()
    corpora.write_audio(own.work.parent / "corpus/test/new.wav", corpora.noise(16000)).with_suffix(".txt").write_text(
        "a"
    )
    assert "removed" not in own.run("--only-sets", "test")
    move(own, "train/0", "test/0")
    assert "removed data/fbank/custom_cuts_train" in own.run("--only-sets", "test")


@pytest.mark.parametrize("by_way_of", [None, ".aside"], ids=["at once", "in two runs"])
def test_a_clip_that_moves_to_test_leaves_the_vocabulary(own, by_way_of):
    own.run(*TO_BPE)
    lang = own.work / "data/lang_bpe_19"
    first = (lang / "bpe.model").read_bytes()
    assert "zebra" in (lang / "words.txt").read_text()
    if by_way_of:
        move(own, "train/0", by_way_of)
        assert "the BPE model was kept" in own.run(*TO_BPE)
    move(own, by_way_of or "train/0", "test/0")
    assert re.search(r"fitted again, since it knew 'zebra'.* need data/lang_bpe_19.1", own.run(*TO_BPE))
    assert not any("zeb" in (lang / name).read_text() for name in ("words.txt", "tokens.txt", "lexicon.txt"))
    assert (own.work / "data/lang_bpe_19.1/bpe.model").read_bytes() == first
    assert own.run(*TO_BPE).count("up to date") == 5


def test_a_model_that_fell_short_is_fitted_again_when_the_text_supports_more(own):
    pieces = int(re.search(r"the model has (\d+) BPE pieces", own.run(*TO_BPE, "--vocab-size", "60"))[1])
    (own.work.parent / "corpus/train/1.txt").write_text(
        " ".join(a + b + c for a in "abne" for b in "tower" for c in ["ez", "oh"] * 3)
    )
    output = own.run(*TO_BPE)
    tokens = (own.work / "data/lang_bpe_60/tokens.txt").read_text().splitlines()
    assert "the text now supports more pieces" in output and sum("#" not in each for each in tokens) > pieces
    assert f"has {pieces} " not in output and (own.work / "data/lang_bpe_60.1/L.pt").exists()
    assert "fitted again" in output and "fitted again" not in own.run(*TO_BPE)


def test_a_fit_is_made_again_once_its_sample_is_held_out(own):
    to_codec = "--stop-stage", "5", "--skip-stages", "4", "--codec", "mel_vq", "--bandwidth", "1.5"
    own.run(*to_codec)
    first = (fit := own.work / "exp/codec/mel_vq_cb2.npz").read_bytes()
    move(own, "train/0", ".aside")
    own.run(*to_codec)
    assert fit.read_bytes() == first
    move(own, ".aside", "test/renamed")
    assert "the sample is drawn again" in own.run(*to_codec) and fit.read_bytes() != first


def test_other_checkpoints_are_decoded_and_what_was_trained_on_is_not_scored(own):
    to_scores = "--stop-stage", "12", "--skip-stages", "5 7 8 9 10"
    own.run(*to_scores, *TINY, "--num-epochs", "3", "--token-types", "char", "--decoding-method", "ctc_greedy")
    (folder,) = own.work.glob("exp/asr/*/")
    assert "[test-ctc_greedy-averaged-2-3] %WER" in own.run(
        "--stage", "12", "--stop-stage", "13", "--average-epochs", "2"
    )
    second, third, mean = (
        checkpoints.load(folder / f"{n}.pt")["model"] for n in ("epoch-2", "epoch-3", "averaged-2-3")
    )
    assert all(torch.allclose(mean[n], (second[n] + third[n]) / 2) for n in mean if mean[n].is_floating_point())
    assert json.loads((folder / "export/config.json").read_text())["checkpoint"] == "averaged-2-3"
    assert "[test-ctc_greedy-epoch-2] %WER" in own.run("--stage", "12", "--stop-stage", "12", "--checkpoint", "epoch-2")
    assert "keeps epochs 1 to 3" in own.fail("--stage", "12", "--stop-stage", "12", "--checkpoint", "epoch-7")

    move(own, "train/0", "test/moved")
    assert "that the student was trained on, and that are not scored: 1" in own.run(*to_scores, "--checkpoint", "last")
    assert len((folder / "decode/counts-test-ctc_greedy-last.txt").read_text().splitlines()) == 3


@pytest.mark.parametrize(("preset", "is_coupled"), [("base", True), ("published", True), ("small", False)])
def test_the_published_presets_couple_their_weight_decay(own, preset, is_coupled):
    own.run("--stop-stage", "0")
    assert (
        start_run({"work_dir": own.work, "preset": preset}).stage("train").student.plan().is_decay_coupled == is_coupled
    )


def test_speed_copies_fill_the_context_window_in_every_manifest(tmp_path):
    corpora.write_audio(tmp_path / "corpus/talk.wav", corpora.noise(16000 * 70))
    (tmp_path / "corpus/talk.txt").write_text("".join(f"{at}\t{at + 2.5}\tHi {at}\n" for at in (25, 30, 35)))
    recipe = corpora.custom_recipe(tmp_path / "corpus", "--context-window", "20", "--perturb-speed")
    for keep, count in (("", 9), ("text!~30 snr>-99", 6)):
        recipe.run("--keep", keep)
        cuts = recipe.cuts("fbank", "train")
        assert [(cut.duration, len(cut.load_features())) for cut in cuts] == [(20, 2000)] * count
        assert {round(cut.supervisions[0].duration, 2) for cut in cuts} == {2.5, 2.78, 2.27}
    assert recipe.script("validate.py").returncode == 0


def test_merts_own_config_can_start_a_run(finished, tmp_path):
    folder = models.save_teacher(tmp_path / "mert", models.make_teacher("HubertModel"), normalize=False)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "music_hubert", "deepnorm": True}))
    options = "--stage", "10", "--stop-stage", "14", "--skip-stages", "11 12 13", "--init-model", folder
    assert f"--init-model {folder} is a MERT with deepnorm" in finished.fail(*options)
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "music_hubert"}))
    finished.run(*options, "--pretrain-preset", "demo", "--max-updates", "1", "--pretrain-lr", "1e-9", "--tag", "m")
    samples = corpora.noise(8000)
    (folder / "config.json").write_text(json.dumps(config))
    ours, theirs = (models.hidden_states(each, samples)[-1] for each in (finished.work / "exp/pretrain/m", folder))
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_an_option_that_does_nothing_says_so(finished):
    output = finished.run(
        "--stage", "7", "--stop-stage", "9", "--max-duration", "100", "--world-size", "4", "--lr", "0.1"
    )
    assert re.search(r"--max-duration does nothing in this run, and is not remembered.*give --batch-duration", output)
    assert re.search(r"--world-size does nothing.*give --nj", output) and "for stage 11 (train): --lr" in output
    remembered = (finished.work / "settings.yaml").read_text()
    assert "lr: 0.1" in remembered and "max_duration" not in remembered and "world_size" not in remembered
    idle = "--min-segment", "3", "--text-column", "a", "--dev-fraction", "0.1", "--context-direction", "left"
    assert (
        finished.run("--dry-run", *idle, "--seed", "0", "--label-sets", "codec").count("does nothing in this run") == 4
    )
    assert "it is for --exports shar or" in finished.run("--stage", "10", "--dry-run", "--export-audio", "false")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("subset", "train-sets"), ("num-jobs", "nj"), ("audio-extractor", "codec"), ("full-libri", "train-sets")],
)
def test_icefalls_options_point_to_ours(tmp_path, theirs, ours):
    assert f"In its place, khumbu has --{ours}" in Recipe(tmp_path).fail(f"--{theirs}", "1")


def test_cleaning_frees_space_where_nothing_can_be_written(recipe):
    for bins in ("23", "40"):
        recipe.run("--stop-stage", "4", "--num-mel-bins", bins)
    before, command = (
        len(list(recipe.work.rglob("*.lca"))),
        [sys.executable, ROOT / "local/clean.py", "--work-dir", recipe.work],
    )
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)), "capture_output": True}
    subprocess.run(command, env=environment(PYTHONDONTWRITEBYTECODE="1"), **full)
    assert len(list(recipe.work.rglob("*.lca"))) == before / 2
    recipe.clean()
    assert recipe.script("validate.py").returncode == 0 and "fbank" in recipe.run(
        "--stop-stage", "4", "--num-mel-bins", "23"
    )


def test_valles_inference_gets_the_tokens_of_training(tmp_path):
    """infer.py and its module stand in for icefall's, of which tests/interop runs the real ones."""
    recipe = corpora.custom_recipe(corpora.table_corpus(tmp_path / "corpus", [{"text": "The button."}]))
    assert "valle_infer.py" in recipe.run("--stop-stage", "6", "--skip-stages", "4 5", "--token-types", "phonemes")
    (tmp_path / "compute_neural_codec_and_prepare_text_tokens.py").write_text("")
    (tmp_path / "infer.py").write_text(
        "import sys\nfrom compute_neural_codec_and_prepare_text_tokens import TextTokenizer, tokenize_text\n"
        "print(*tokenize_text(TextTokenizer(backend='espeak'), text=sys.argv[1]))"
    )
    command = [sys.executable, ROOT / "local/bin/valle_infer.py", recipe.work, tmp_path / "infer.py"]
    known, unknown = (
        subprocess.run([*command, text], env=environment(), capture_output=True, text=True)
        for text in ("The button.", "Zoo")
    )
    assert (
        known.stdout.split() == recipe.records("tokenized", "train")["u0"]["custom"]["tokens"]
        and "n\u0329" in known.stdout
    )
    assert unknown.returncode == 1 and "lacks" in unknown.stderr and "Traceback" not in unknown.stderr
