"""Work directories that the releases made open whole, and only what was wrong in them is redone."""

import os
import re
import shutil
import subprocess
import sys

import lhotse
import numpy as np
import pytest
import sentencepiece

from support import release, tts_corpora
from support.corpora import DEV, noise, speech, table_corpus, write_audio
from support.driving import ANY_WER, ROOT, Recipe, assert_same_arrays, rewritten, warm_environment
from support.own_steps import OwnRecipe
from support.students import TINY

RESULTS = "data/**/*", "exp/[!lr]*/**/*"
TO_TOKENS = "--stop-stage", "6", "--skip-stages", "4 5"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return release.unpack(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    folder = release.unpack(tmp_path_factory.mktemp("release"), release.SECOND)
    release.lend_kernels(folder / "local/khumbu")
    return folder


def made_by(released, work, *options):
    """A recipe of today's, on what the release made with these options."""
    old = Recipe(work)
    old.checkout = released
    subprocess.run([*old.command(), *map(str, options)], env=warm_environment(), check=True, stdout=subprocess.DEVNULL)
    return Recipe(work)


def results(recipe):
    return {name: state for pattern in RESULTS for name, state in recipe.snapshot(pattern).items()}


def ids(recipe, *sets):
    return {name: set(recipe.records("manifests", name, "supervisions")) for name in sets}


@pytest.mark.parametrize("which", ["released", "second"])
def test_all_stages_open_whole_and_a_training_goes_on(
    request, which, tmp_path, spoken_corpus, tiny_teacher, tiny_encodec
):
    corpus = shutil.copytree(spoken_corpus, tmp_path / "corpus")
    recipe = made_by(
        request.getfixturevalue(which),
        tmp_path / "work",
        *(ANY_WER if which == "second" else ()),
        *("--recipe", "mini_librispeech", "--corpus-dir", corpus, "--shard-seconds", "20", "--stop-stage", "14"),
        *("--codec-model", tiny_encodec, "--bandwidth", "1.5", "--vocab-size", "50", "--kaldi-feats"),
        *("--teacher", tiny_teacher, "--embedding-layer", "2", "--num-codebooks", "2", "--quantizer-steps", "3"),
        *(*TINY, "--num-epochs", "1", "--beam-size", "4", "--pretrain-preset", "demo", "--max-updates", "2"),
    )
    before, everything = results(recipe), recipe.snapshot()
    linked = (link := recipe.manifest("vq_fbank_layer2_cb2", DEV)).read_bytes()
    assert recipe.run("--status").count(" up to date\n") == 15 and recipe.snapshot() == everything
    assert recipe.script("validate.py").returncode == 0

    # A run need not start at stage 1, and its teacher's WER of about 100% was accepted then.
    output = recipe.run("--stage", "9", "--stop-stage", "9")
    assert ("reading the audio, to redo only what differs" in output) == (which == "released")
    assert rewritten(before, before := results(recipe)) == [str(link.relative_to(recipe.work))]
    assert not link.is_symlink() and link.read_bytes() == linked
    assert {recipe.stamp(path)["format"] for path in recipe.work.glob("state/stamps/**/*.json")} == {3}
    assert recipe.run("--stop-stage", "14").count(" up to date\n") == 15 and results(recipe) == before
    assert recipe.script("validate.py").returncode == 0
    assert "no results of other settings" in recipe.script("clean.py").stdout

    for path in corpus.rglob("*.flac"):
        os.utime(path)
    recipe.run("--stop-stage", "14")
    assert results(recipe) == before

    (folder,) = recipe.work.glob("exp/asr/*/")
    recipe.run("--stage", "11", "--stop-stage", "11", "--num-epochs", "2")
    assert list(recipe.work.glob("exp/asr/*/")) == [folder] and (folder / "epoch-2.pt").exists()
    name = str((folder / "epoch-1.pt").relative_to(recipe.work))
    assert results(recipe)[name] == before[name], "the first epoch was not trained again"

    # Its links to the dev manifests must not follow stage 4 to other settings.
    recipe.run("--stage", "4", "--stop-stage", "4", "--num-mel-bins", "40")
    recipe.clean()
    assert {each.shape[1] for each in map(lhotse.MonoCut.load_features, recipe.cuts("vq_fbank_layer2_cb2", DEV))} == {
        80
    }


@pytest.mark.long
def test_a_folder_of_khumbu_init_keeps_its_division(released, tmp_path):
    for number in range(30):
        samples = noise(16000, number).reshape(-1, 1 + (number % 3 == 0))
        write_audio(tmp_path / f"corpus/{'abc'[number % 3]}/{number}.wav", samples).with_suffix(".txt").write_text(
            "Hi."
        )
    checkout, mine = shutil.copytree(released, tmp_path / "checkout"), tmp_path / "mine"
    init = [sys.executable, "-c", "from khumbu.cli.command import main; main()", "init", mine, "--recipe", "custom"]
    subprocess.run(init, cwd=checkout / "local", check=True)

    def run(*options):
        command = [mine / "run.sh", "--nj", "1", "--report", "false", *options]
        return subprocess.run(command, env=warm_environment(), check=True, capture_output=True, text=True).stdout

    run("--corpus-dir", tmp_path / "corpus", "--dev-fraction", "0.2")
    run("--stage", "6", "--stop-stage", "6", "--token-types", "bpe")
    recipe = Recipe(mine)
    before, division = results(recipe), ids(recipe, "train", "dev")
    shutil.rmtree(checkout)
    checkout.symlink_to(ROOT)  # as an upgrade of the package does
    assert run("--status").count(" up to date\n") == 6
    run("--stage", "3", "--only-sets", "dev")
    run("--stage", "3")
    assert run().count(" up to date\n") == 5 and results(recipe) == before

    # It divided folders, which today's would not. A new file of such a folder goes to train.
    assert len({name[0] for name in division["dev"]}) > 1
    write_audio(tmp_path / "corpus/a/new.wav", noise(16000, 99)).with_suffix(".txt").write_text("Hi.")
    assert "BPE model was kept" in run("--stop-stage", "6", "--skip-stages", "5")
    assert ids(recipe, "train", "dev") == {"train": division["train"] | {"a-new"}, "dev": division["dev"]}


def test_what_was_wrong_is_redone_saying_why(released, tmp_path):
    corpus = tmp_path / "corpus"
    for name in ("right", "swapped", "too"):
        os.utime(write_audio(corpus / f"train/{name}.wav", noise(16000, len(name))), (0, 1e9))
    write_audio(corpus / "train/inverted.wav", noise(16000, 1)[:, None] * [1, -1])
    shutil.copy(write_audio(corpus / "test/held.wav", noise(16000, 2)), corpus / "train/copy.wav")
    recipe = made_by(released, tmp_path / "work", "--recipe", "custom", "--corpus-dir", corpus, "--shard-seconds", "1")
    old, archives = recipe.arrays("fbank", "train"), recipe.snapshot("**/*.lca")
    for source, target in (("swapped", "x"), ("too", "swapped"), ("x", "too")):
        (corpus / f"train/{source}.wav").rename(corpus / f"train/{target}.wav")

    output = recipe.run()
    assert "files with an inverted channel" in output and "dropped: copies of audio in a dev or test set: 1" in output
    assert "fbank train: the audio or its cuts changed (3 of 4 shards)" in output
    new = recipe.arrays("fbank", "train")
    assert len(rewritten(archives, recipe.snapshot("**/*.lca"))) == 3 and "train-copy" not in new
    assert new["train-inverted"].mean() > old["train-inverted"].mean() + 10
    np.testing.assert_array_equal(new["train-too"], old["train-swapped"])


def test_a_copied_work_directory_with_its_own_sets_is_relocated(released, tmp_path):
    tts_corpora.ljspeech(tmp_path / "old")
    options = "--recipe", "ljspeech", "--corpus-dir", tmp_path / "old", "--stop-stage", "4"
    recipe = made_by(released, tmp_path / "work", *options)
    division, arrays = ids(recipe, "train", "dev", "test"), recipe.arrays("fbank", "train")
    archives = recipe.snapshot("**/*.lca")
    shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copyfile)
    assert recipe.script("relocate.py", "--corpus-dir", tmp_path / "new").returncode == 0
    assert recipe.run("--stop-stage", "4").count(" up to date\n") == 5 and recipe.snapshot("**/*.lca") == archives
    assert ids(recipe, "train", "dev", "test") == division
    assert_same_arrays(recipe.arrays("fbank", "train"), arrays)

    # A fresh work directory is divided as the release divided it.
    fresh = Recipe(tmp_path / "fresh")
    fresh.run(*options[:4], "--stop-stage", "1")
    assert ids(fresh, "train", "dev", "test") == division


def test_english_text_and_tokens_that_were_right_stand(released, tmp_path):
    rows = [{"text": "In 1984 he was 21."}, {"text": "It is 5% of the cake, or 4.16 meters."}]
    options = "--recipe", "custom", "--corpus-dir", table_corpus(tmp_path / "c", rows), "--text-rules", "numbers upper"
    recipe = made_by(released, tmp_path / "work", *options, *TO_TOKENS)
    before = results(recipe)
    assert recipe.run("--status", *TO_TOKENS).count(" up to date\n") == 5
    recipe.run(*TO_TOKENS)
    assert recipe.run(*TO_TOKENS).count(" up to date\n") == 5 and results(recipe) == before


def test_text_and_tokens_that_were_wrong_are_redone_and_symbols_keep_their_ids(released, tmp_path):
    rows = [{"text": "the button", "language": "en"}, {"text": "sur 9", "language": "fr", "set": "dev"}]
    options = "--recipe", "custom", "--text-rules", "numbers", *TO_TOKENS
    rows.append({"text": "wait\u2026", "language": "en"})
    recipe = made_by(released, tmp_path / "work", "--corpus-dir", table_corpus(tmp_path / "c", rows), *options)
    table = recipe.work / "data/tokenized/unique_text_tokens.k2symbols"
    former = table.read_text()

    output = recipe.run(*TO_TOKENS)
    assert "normalize dev: numbers and case now follow" in output and "normalize train:" not in output
    assert "tokens train: tokens are now whole phones" in output and "did not give back the text" in output
    assert recipe.records("tokenized", "dev")["u1"]["supervisions"][0]["text"] == "sur neuf"
    assert recipe.records("tokenized", "train")["u0"]["custom"]["tokens"][-1] == "n\u0329"
    pieces = sentencepiece.SentencePieceProcessor(str(recipe.work / "data/lang_bpe_500/bpe.model"))
    assert pieces.decode(pieces.encode("wait\u2026")) == "wait\u2026" and "BPE model was kept" in output
    assert table.read_text().startswith(former) and recipe.run(*TO_TOKENS).count(" up to date\n") == 5


def test_the_second_releases_leaks_and_exports_are_mended_and_nothing_else_is_redone(second, tmp_path):
    rows = [{"text": "The cat is here", "label": "1.1"}, {"text": "World War II", "label": "1.10"}]
    rows += [{"text": "It is long", "label": "2"}, {"text": "It is held", "label": "3", "set": "test"}]
    corpus = table_corpus(tmp_path / "c", rows)
    write_audio(corpus / "u2.wav", np.r_[noise(50000, 9), noise(24000, 3)])
    options = "--stop-stage", "10", "--skip-stages", "5 7 8 9", "--shard-seconds", "1", "--exports", "shar parquet"
    recipe = made_by(second, tmp_path / "work", "--recipe", "custom", "--corpus-dir", corpus, *options)
    before = results(recipe)
    assert "an earlier release did not look" in recipe.attempt("--stage", "4").stdout
    output = recipe.run(*options)
    assert "tokens train: tags, numerals and particles are now read as people say them, as in u1" in output
    assert "export shar test: its cuts now have all" in output and not re.search("tokens test: .* shards", output)
    cuts = recipe.records("tokenized", "train")
    assert list(cuts) == ["u0", "u1"] and cuts["u1"]["custom"]["label"] == "1.10"
    assert "".join(cuts["u1"]["custom"]["tokens"]).endswith("ɹ_tuː")
    assert not [name for name in rewritten(before, results(recipe)) if name.endswith(".lca")]
    assert recipe.run(*options).count(" up to date\n") == 7


def test_the_second_releases_division_follows_the_audio_from_its_first_run_here(second, tmp_path):
    def write(numbers):
        for place, number in enumerate(numbers):
            write_audio(tmp_path / f"c/{place}.wav", noise(8000, number)).with_suffix(".txt").write_text(f"n{number}")

    def texts(name):
        return {each["text"] for each in recipe.records("manifests", name, "supervisions").values()}

    write(range(30))
    options = "--recipe", "custom", "--corpus-dir", tmp_path / "c", "--dev-fraction", "0.2", *TO_TOKENS
    recipe = made_by(second, tmp_path / "work", *options)
    before, dev = results(recipe), texts("dev")
    assert recipe.run(*TO_TOKENS).count(" up to date\n") == 4 and results(recipe) == before
    write(reversed(range(30)))
    recipe.run(*TO_TOKENS)
    assert texts("dev") == dev and len(texts("train")) == 24


def test_the_second_releases_own_steps_and_cached_results_are_not_computed_again(second, corpus, tmp_path):
    own = OwnRecipe(tmp_path, corpus, "peak", "energy", "projection", "loud_cuts")
    np.save(own.local.parent / "matrix.npy", np.ones((80, 3), np.float32))
    own.checkout = second
    for bins, floor in (("40", "-50"), ("80", "-60")):
        skipped = ("--skip-stages", "projection loud_cuts") if bins == "40" else ()
        own.run(
            "--stop-stage", "4", *skipped, "--num-mel-bins", bins, "--floor", floor, "--scores", "snr speaking_rate"
        )
    own.checkout, before = ROOT, results(own)
    assert "real time" not in own.run("--stop-stage", "4") and results(own) == before
    own.run("--stop-stage", "4", "--skip-stages", "projection loud_cuts", "--num-mel-bins", "40", "--floor", "-50")
    assert not [name for name in rewritten(before, results(own)) if name.endswith((".lca", ".h5"))]
    assert "not computed again" in (own.work / "exp/log/peak_db/stage.log").read_text()


def test_the_second_releases_long_recordings_are_not_heard_again(second, spoken_corpus, tmp_path):
    write_audio(tmp_path / "c/talk.wav", speech(spoken_corpus, 16000, 30))
    options = "--recipe", "longform", "--corpus-dir", tmp_path / "c", "--transcriber", "none", "--stop-stage", "1"
    recipe = made_by(second, tmp_path / "work", *options)
    count = len(recipe.records("manifests", "train", "supervisions"))
    recipe.run("--stop-stage", "1", "--max-segment", "12", "--min-segment", "1")
    assert len(recipe.records("manifests", "train", "supervisions")) > count
