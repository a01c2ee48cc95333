"""A recipe's own features, codec, teacher and fitted model, and its names beside khumbu's."""

import re
import sys

import lhotse
import numpy as np
import pytest

import khumbu
from khumbu.code.reference import Reference
from khumbu.scores.names import AUDIT, SCORES
from support.corpora import table_corpus
from support.driving import ROOT, online, warm_environment
from support.own_steps import OwnRecipe

HEAD = "from khumbu import Extractor, Rejected, option, per_cut\n"


@pytest.fixture
def small(tmp_path):
    corpus = table_corpus(tmp_path / "c", [{"text": f"word {n}"} for n in "abcd"])
    return OwnRecipe(tmp_path, corpus, conf="recipe: custom\ndev_fraction: 0\n")


def test_the_manuals_models_reach_later_stages(corpus, tmp_path):
    own = OwnRecipe(tmp_path, corpus, "spectrum", "mu_law", "bands", "relative_length")
    options = "--stop-stage", "10", "--exports", "shar hubert"
    models = "--codec", "mu_law", "--teacher", "bands", "--embedding-layer", "1", "--num-codebooks", "2"
    own.run(*options, *models, "--quantizer-steps", "2", "--vocab-size", "50", "--report")
    lhotse.validate(own.cuts("spectrum").to_eager(), read_data=True)
    cuts = khumbu.load(own.work, "train").to_eager()
    assert np.median([cut.relative_length for cut in cuts]) == pytest.approx(1)
    for cut in cuts:
        assert cut.load_custom("spectrum").shape == (cut.num_frames, 81)
        assert cut.codes.load().shape == (-(-cut.num_samples // 320), 1)
        assert cut.codebook_indexes.load().shape == (cut.num_samples // 320, 2)
    assert list(own.work.glob("data/hubert/*mu_law_0*")) and list(own.work.glob("data/shar/*/spectrum.*"))
    assert own.run(*options).count("up to date") == 13

    own.edit("mu_law", "255 * np.log1p", "127 * np.log1p")
    own.edit("bands", ":32]", "1:33]")
    output = own.run("--stop-stage", "9")
    assert "codec train-clean-5: the codec's model changed" in output and "the teacher's files changed" in output
    assert "has layers 1 to 1" in own.fail("--embedding-layer", "2")


@pytest.mark.hub
@pytest.mark.long
def test_each_score_can_be_copied_under_another_name(corpus, tmp_path):
    own, names = OwnRecipe(tmp_path, corpus), [name for name in SCORES if name != AUDIT and "speaker_" not in name]
    code = (ROOT / "local/khumbu/recipe/scores.py").read_text()
    own.write("mine", re.sub(r"^def ", "def my_", code, flags=re.M).replace("\nclass ", "\nclass My"))
    online(own, "--stop-stage", "4", "--scores", " ".join(names), "--only-sets", "dev-clean-2")
    for cut in own.cuts("fbank", "dev-clean-2"):
        assert [cut.custom[f"my_{name}"] for name in names] == [cut.custom[name] for name in names]


def test_batches_are_bounded_and_a_reject_spares_the_others(small):
    small.write(
        "a",
        HEAD
        + """
@per_cut
class Sizes:
    def __call__(self, cut, samples):
        raise NotImplementedError

    def batch(self, cuts, samples):
        if "word d" in [cut.supervisions[0].text for cut in cuts]:
            raise Rejected("d")
        return [[len(cuts), len(each)] for each in samples]
""",
    )
    small.run("--stop-stage", "3", "--batch-duration", "3", "--max-reject-rate", "1")
    assert {cut.id: cut.sizes for cut in small.cuts("sizes", "train")} == {
        "u0": [2, 24000],
        "u1": [2, 24000],
        "u2": [1, 24000],
    }


def test_features_with_other_frames_than_lhotses_are_refused(small):
    small.write(
        "a",
        HEAD
        + """
@per_cut(rate=16000, frame_shift=0.01, writes="features")
class A(Extractor):
    def __call__(self, samples):
        return samples[160::160, None]
""",
    )
    assert "gave [149, 1], where lhotse needs [150, width]" in small.fail("--stop-stage", "3")


def test_a_recipe_keeps_the_names_that_khumbu_has_gained(small):
    small.write(
        "a",
        HEAD
        + """
@per_cut
def trim_silence(cut, normalize_loudness: str = option("no")):
    return normalize_loudness
""",
    )
    output = small.run("--stop-stage", "4", "--normalize-loudness", "yes")
    assert "khumbu's is --khumbu-normalize-loudness" in output and not (small.work / "data/normalize_loudness").exists()
    small.run("--stop-stage", "4", "--khumbu-normalize-loudness", "-30")
    for cut in small.cuts("fbank", "train"):
        assert cut.trim_silence == "yes" and "normalize_loudness" in cut.recording.id


def test_another_version_of_a_package_redoes_the_step(small, tmp_path):
    def run(version):
        (info := tmp_path / "site/other_name-1.dist-info").mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Name: other-name\nVersion: {version}\n")
        (info / "top_level.txt").write_text("outside\n")
        (info.parent / "outside.py").write_text(f"VALUE = {version}\n")
        variables = warm_environment(PYTHONPATH=str(info.parent), PYTHONDONTWRITEBYTECODE="1")
        return small.run("--stop-stage", "3", env=variables | {"KHUMBU_PYTHON": sys.executable})

    small.write("a", HEAD + "@per_cut\ndef a(cut):\n    import outside\n    return outside.VALUE")
    run(1)
    assert run(1).count("up to date") == 5 and "a package that it imports changed" in run(2)
    assert {cut.a for cut in small.cuts("a", "train")} == {2}


def test_every_function_that_is_named_in_a_string_exists():
    sources = (path.read_text() for path in (ROOT / "local").rglob("*.py"))
    names = {name for source in sources for name in re.findall(r'"(khumbu\.[\w.]+:\w+)"', source)}
    assert len(names) > 60 and all(callable(Reference.to(name).load()) for name in names)
    assert all(callable(getattr(khumbu, name)) for name in khumbu.__all__)
