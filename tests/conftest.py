import os
import shutil
from pathlib import Path

import pytest

from support import corpora, models
from support.driving import Recipe


@pytest.fixture(autouse=True)
def no_hub(request, monkeypatch):
    """Only the tests marked for it may download."""
    if not request.node.get_closest_marker("hub"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("train_cmd", "cuda_cmd", "KHUMBU_RUN_SH"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def real_corpora():
    if not os.environ.get("KHUMBU_TEST_CORPORA"):
        pytest.skip("KHUMBU_TEST_CORPORA does not name a folder of real speech")
    return Path(os.environ["KHUMBU_TEST_CORPORA"])


@pytest.fixture(scope="session")
def spoken_corpus(tmp_path_factory):
    """Synthetic speech in mini LibriSpeech's layout. Shared, so never to be changed."""
    return corpora.spoken_corpus(tmp_path_factory.mktemp("spoken"))


@pytest.fixture
def corpus(spoken_corpus, tmp_path):
    """A copy that a test may change."""
    return Path(shutil.copytree(spoken_corpus, tmp_path / "corpus"))


@pytest.fixture
def recipe(corpus, tmp_path):
    return Recipe(tmp_path / "work", "--recipe", "mini_librispeech", "--corpus-dir", corpus, "--shard-seconds", "12")


@pytest.fixture(scope="session")
def tiny_teacher(tmp_path_factory):
    return models.save_teacher(tmp_path_factory.mktemp("models") / "tiny-teacher")


@pytest.fixture(scope="session")
def tiny_encodec(tmp_path_factory, spoken_corpus):
    folder = tmp_path_factory.mktemp("models") / "tiny-encodec"
    return models.save_encodec(folder, corpora.speech(spoken_corpus, 24000, 20), num_filters=4, hidden_size=16)


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory, spoken_corpus, tiny_teacher, tiny_encodec):
    """Stages 0 to 9, run once. Shared, so never to be changed."""
    folder = tmp_path_factory.mktemp("finished")
    recipe = Recipe(folder / "work")
    recipe.output = recipe.run(
        *("--recipe", "mini_librispeech", "--corpus-dir", spoken_corpus, "--shard-seconds", "12"),
        *("--perturb-speed", "--codec-model", tiny_encodec, "--vocab-size", "50", "--nj", "2"),
        *("--teacher", tiny_teacher, "--embedding-layer", "2", "--num-codebooks", "2", "--quantizer-steps", "3"),
    )
    return recipe


@pytest.fixture
def finished(finished_once, corpus, tmp_path):
    """A copy of that work directory, on a copy of its corpus."""
    shutil.copytree(finished_once.work, tmp_path / "work", symlinks=True)
    recipe = Recipe(tmp_path / "work")
    recipe.run("--corpus-dir", corpus)
    return recipe
