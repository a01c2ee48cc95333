import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import corpora, models, schedulers
from support.driving import Recipe
from support.grids import Grid
from support.warm import warm_python

# Started first, so that no process is left alone with one at the end.
SLOWEST = (
    "test_versions",
    "test_student",
    "test_docs",
    "test_release",
    "test_recipe_on_grids",
    "test_launchers",
    "test_own_steps",
)
ONLY_LONG = os.environ.get("KHUMBU_TEST_LONG") == "only"


def pytest_configure():
    warm_python()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Under tests/long.sh any skip is a failure. Under CI, so is one for want of real speech or of a model."""
    report = yield
    needs_data = item.get_closest_marker("hub") or "real_corpora" in item.fixturenames
    is_promised = os.environ.get("KHUMBU_TEST_STRICT") and needs_data and not item.get_closest_marker("long")
    if report.skipped and (ONLY_LONG or (is_promised and item.path.parent.name != "interop")):
        report.outcome, report.longrepr = "failed", f"not run: {report.longrepr[2]}"
    return report


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (item.path.parent.name == "unit", item.path.stem not in SLOWEST))
    if ONLY_LONG:
        items[:] = [item for item in items if item.get_closest_marker("long") or item.path.parent.name == "interop"]
    for item in items:
        if item.get_closest_marker("long") and not os.environ.get("KHUMBU_TEST_LONG"):
            item.add_marker(pytest.mark.skip("a long form, which KHUMBU_TEST_LONG=1 runs"))


@pytest.fixture(autouse=True)
def no_hub(request, monkeypatch):
    """Only the tests marked for it may download."""
    if not request.node.get_closest_marker("hub"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("train_cmd", "cuda_cmd", "dask_cluster", "KHUMBU_RUN_SH"):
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
def five_shards_once(tmp_path_factory):
    corpus = tmp_path_factory.mktemp("five") / "corpus"
    for number in range(5):
        corpora.add_utterance(corpus, f"1-1-{number}", corpora.noise(48000, number))
    recipe = corpora.recipe_for(corpus, "--shard-seconds", "1", "--perturb-speed")
    recipe.run("--stop-stage", "3")
    ready = shutil.copytree(recipe.work, corpus.parent / "ready")
    recipe.run("--stop-stage", "4")
    return ready, recipe.work, recipe.outputs()


@pytest.fixture
def five_shards(five_shards_once):
    """Ready for stage 4. Its `expected` are the outputs of an undisturbed run of that."""
    ready, work, expected = five_shards_once
    shutil.rmtree(work)  # manifests hold its path, so each test gets the same one
    recipe = Recipe(shutil.copytree(ready, work))
    recipe.expected = expected
    return recipe


@pytest.fixture(scope="module")
def grid_if_any(tmp_path_factory):
    """Both schedulers, or why not. They stop with the module, as its tests are cut off from the network."""
    with ExitStack() as stack:
        try:
            stack.enter_context(schedulers.loopback_only())
        except schedulers.NotHere as why:
            yield Grid({}, why_not=str(why))
            return
        folder, patch = tmp_path_factory.mktemp("grid"), stack.enter_context(pytest.MonkeyPatch.context())
        clusters = {}
        for kind in (schedulers.GridEngine, schedulers.Slurm):
            clusters[kind.name] = stack.enter_context(kind(folder / kind.name))
            for name, value in clusters[kind.name].variables.items():
                patch.setenv(name, value)
        yield Grid(clusters)


@pytest.fixture
def grid(grid_if_any):
    if grid_if_any.why_not:
        pytest.skip(grid_if_any.why_not)
    yield grid_if_any
    for cluster in grid_if_any.clusters.values():
        cluster.clear()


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
        *("--teacher-precision", "float32"),
    )
    return recipe


@pytest.fixture
def finished(finished_once, corpus, tmp_path):
    """A copy of that work directory, on a copy of its corpus."""
    shutil.copytree(finished_once.work, tmp_path / "work", symlinks=True)
    recipe = Recipe(tmp_path / "work")
    recipe.run("--corpus-dir", corpus)
    return recipe
