"""--scores, --keep and --max-hours as a user gives them."""

import random

import lhotse
import pytest

from support import corpora
from support.corpora import DEV, TRAIN
from support.driving import Recipe, assert_same_arrays, rewritten

VQ = "vq_fbank_layer2_cb2"


def computed(recipe):
    patterns = "state/stamps/**/shards/*", "**/*.lca", "**/*.h5", "**/*.pt"
    return {name: state for pattern in patterns for name, state in recipe.snapshot(pattern).items()}


def originals(records):
    return {name for name in records if "_sp" not in name}


def test_dropping_a_fifth_and_taking_it_back_computes_nothing(finished, tmp_path):
    everything, arrays, before = finished.records(VQ), finished.arrays(VQ), computed(finished)
    fifth = set(random.Random(0).sample(sorted(originals(everything)), 4))
    (listed := tmp_path / "ids").write_text("\n".join(fifth))
    output = finished.run("--exclude-ids", listed)
    assert "dropped: named in --exclude-ids: 4" in output and "; in data/fbank; " in output
    assert finished.records(VQ) == {n: each for n, each in everything.items() if n.partition("_sp")[0] not in fifth}
    assert finished.records("tokenized").keys() == originals(everything) - fifth

    finished.run("--exclude-ids", "", "--max-hours", 20 / 3600)
    assert 10 < sum(everything[name]["duration"] for name in originals(finished.records(VQ))) <= 20
    assert finished.records("selected").keys() == finished.records(VQ).keys()
    assert finished.records("fbank", DEV).keys() == finished.records("normalized", DEV, "supervisions").keys()
    assert finished.script("validate.py").returncode == 0

    finished.run("--max-hours", "")
    assert finished.records(VQ) == everything and computed(finished) == before
    assert_same_arrays(finished.arrays(VQ), arrays)
    assert not any(finished.work.glob("data/selected/*")), "those would be stale"


def test_loosening_computes_only_what_never_was(recipe, finished_once):
    everything = finished_once.records("fbank")
    lengths = sorted(everything[name]["duration"] for name in originals(everything))

    def seconds_computed(place, *options):
        before = computed(recipe)
        recipe.run("--stop-stage", "4", "--keep", f"duration<={lengths[place]}", *options)
        stamps = map(recipe.stamp, recipe.snapshot(f"state/stamps/fbank/*{TRAIN}/shards/*"))
        assert options or before.items() <= computed(recipe).items()
        new = set(rewritten(before, computed(recipe)))
        return sum(stamp["audio_seconds"] for stamp in stamps if new & stamp["outputs"].keys())

    assert seconds_computed(5) == pytest.approx(sum(lengths[:6]))
    assert seconds_computed(14) == pytest.approx(sum(lengths[6:15]))
    assert seconds_computed(9, "--num-mel-bins", "40") == pytest.approx(sum(lengths[:10]))
    assert seconds_computed(19, "--num-mel-bins", "80") == pytest.approx(sum(lengths[15:])), "the others were kept"
    expected = finished_once.arrays("fbank")
    assert_same_arrays(recipe.arrays("fbank"), {name: expected[name] for name in originals(expected)})
    recipe.clean()
    recipe.run("--stage", "10", "--stop-stage", "10", "--exports", "kaldi", "--kaldi-feats")
    assert recipe.script("validate.py").returncode == 0


STEPS = """
import numpy as np
from khumbu import Dropped, per_cut

@per_cut
def peak(cut, samples):
    return {"top": float(abs(samples).max())}

@per_cut
def costly(cut, samples):
    return samples[:2]

@per_cut(after="fbank")
def late(cut):
    if cut.id == "u2":
        raise Dropped("too late")
"""


def test_scores_columns_and_own_steps_select(tmp_path, tiny_teacher):
    rows = ["path;text;speaker;Mean MOS"]
    for number in range(6):
        corpora.write_audio(tmp_path / f"corpus/u{number}.wav", corpora.noise(16000, number, 0.002 * 2**number))
        rows.append(f"u{number}.wav;{'ab ' * (number + 1)};{'anna' if number == 3 else 'ben'};{number},5")
    (tmp_path / "corpus/list.csv").write_text("\n".join(rows))
    (tmp_path / "mine/local").mkdir(parents=True)
    (tmp_path / "mine/local/steps.py").write_text(STEPS)
    recipe = Recipe(
        tmp_path / "work", "--recipe", tmp_path / "mine", "--corpus-dir", tmp_path / "corpus", "--dev-fraction", "0"
    )
    keep = "Mean_MOS>1 speaker!=anna gender!=m loudness>=-36 peak.top<0.2"
    assert "has a field gender" in recipe.fail("--stop-stage", "3", "--keep", keep, "--perturb-speed")
    output = recipe.run("--stop-stage", "4", "--keep", keep.replace("gender!=m", "speaker!=ana"), "--report", "true")
    for line in ("not Mean_MOS>1: 1", "not speaker!=anna: 1", "not loudness>=-36: 6", "not peak.top<0.2: 3"):
        assert f"dropped: {line}\n" in output
    assert "speaker!=ana drops nothing" in output and originals(recipe.records("scores", "train")) == {
        "u1",
        "u2",
        "u4",
        "u5",
    }
    cuts = recipe.cuts("fbank", "train")
    assert [(cut.id, cut.Mean_MOS) for cut in cuts] == [("u4", 4.5), ("u4_sp0.9", 4.5), ("u4_sp1.1", 4.5)]
    assert sum(recipe.stamp(name)["audio_seconds"] for name in recipe.snapshot("state/stamps/costly/*/shards/*")) < 3.1
    page = (recipe.work / "exp/report/index.html").read_text()
    assert "<code>loudness&gt;=" in page and "<h3>Mean_MOS</h3>" in page and "<small>u1: " in page

    before = recipe.snapshot("state/stamps/scores/**/shards/*")
    scores = "speech_share snr clipping bandwidth speaking_rate audit"
    recipe.run("--stop-stage", "4", "--scores", scores, "--teacher", tiny_teacher)
    custom = recipe.records("fbank", "train")["u4"]["custom"]
    assert before.items() < recipe.snapshot("state/stamps/scores/**/shards/*").items()
    assert custom["loudness"] == cuts[0].loudness and custom["audit"] > 0 and custom["snr"] < 0
    assert (custom["speech_share"], custom["bandwidth"], custom["speaking_rate"]) == (0, 8000, 10)

    assert "Did you mean dnsmos?" in recipe.fail("--stop-stage", "3", "--keep", "dnsmoss>3")
    assert "no utterance is left" in recipe.fail("--stop-stage", "3", "--keep", "snr>50")
    assert "late needs fbank" in recipe.fail("--keep", "late=1")


def test_later_scores_forced_arrays_and_late_drops_reach_what_follows(tmp_path):
    for name in ("u1", "u2"):
        corpora.write_audio(tmp_path / f"corpus/{name}.wav", corpora.noise(80_000, int(name[1])))
    (tmp_path / "mine/local").mkdir(parents=True)
    (tmp_path / "mine/local/steps.py").write_text(STEPS.replace("samples[:2]", f"np.loadtxt('{tmp_path}/model')"))
    (tmp_path / "model").write_text("1 2")
    recipe = Recipe(
        tmp_path / "work", "--recipe", tmp_path / "mine", "--corpus-dir", tmp_path / "corpus", "--dev-sets", ""
    )
    exporting = "--stop-stage", "10", "--skip-stages", "5 6 7 8 9", "--exports", "shar"
    recipe.run("--stop-stage", "3", "--scores", "dnsmos")
    recipe.run(*exporting, "--scores", "dnsmos snr")
    (tmp_path / "model").write_text("3 4")
    recipe.run("--stage", "costly", "--stop-stage", "costly", "--force")
    recipe.run(*exporting)
    (cut,) = lhotse.CutSet.from_shar(in_dir=recipe.work / "data/shar/train")
    assert cut.dnsmos < 2 and cut.snr < 0 and list(cut.load_custom("costly")) == [3, 4]
    (both := Recipe(tmp_path / "both", "--recipe", "combined", "--parts", recipe.work)).run("--stop-stage", "3")
    assert list(both.records("cuts", "work-train")) == ["work-u1"]
