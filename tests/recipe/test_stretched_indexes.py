"""--copy-indexes stretch, where a speed copy takes its original's nearest frames."""

import numpy as np
import pytest

from khumbu.manifests import Cut, Supervision, cut_at_speed, mono_recording, recording_at_speed
from khumbu.recipe.running import start_run
from khumbu.table.columns import Row
from khumbu.table.extractor import Extractor
from khumbu.table.stretching import Stretcher
from support import corpora
from support.driving import Recipe, assert_same_arrays, rewritten

VQ = "vq_fbank_layer2_cb2"
STRETCH = "--stage", "9", "--stop-stage", "9", "--copy-indexes"


def assert_is_stretched(copy, original, speed):
    """Each frame is the original's at the same moment of the speech, to within a frame."""
    places = np.arange(len(copy)) * speed
    near = [original[(places + step).astype(int).clip(0, len(original) - 1)] for step in (0, 1)]
    assert np.logical_or(*((copy == each).all(1) for each in near)).all()


def test_copies_have_their_originals_indexes_and_the_teachers_frame_counts(finished):
    computed = finished.arrays(VQ)
    assert "copy_indexes" in finished.run(*STRETCH, "stretch")
    stretched = finished.arrays(VQ)
    assert {name: each.shape for name, each in stretched.items()} == {n: each.shape for n, each in computed.items()}
    for name, indexes in stretched.items():
        original, _, speed = name.partition("_sp")
        assert indexes.dtype == np.uint8 and np.array_equal(indexes, computed[name]) == (not speed)
        assert_is_stretched(indexes, computed[original], float(speed or 1))
    assert finished.script("validate.py").returncode == 0

    finished.run(*STRETCH, "stretch", "--force", "--nj", "2", "--batch-duration", "1")
    assert_same_arrays(finished.arrays(VQ), stretched)
    before, student = finished.snapshot("data/**/*.h5"), start_run({"work_dir": finished.work}).stage("train").student
    folder = student.folder.root
    finished.run(*STRETCH, "compute")
    assert start_run({"work_dir": finished.work}).stage("train").student.folder.root != folder
    assert_same_arrays(finished.arrays(VQ), computed)
    assert not rewritten(before, finished.snapshot("data/**/*.h5"))


def test_without_speed_copies_it_redoes_nothing_and_says_so(finished):
    finished.run("--perturb-speed", "false", "--skip-stages", "5 6")
    before = finished.snapshot("data/**/*")
    assert "it needs --perturb-speed" in finished.run(*STRETCH, "stretch")
    assert finished.snapshot("data/**/*") == before


def test_a_copy_with_audio_that_its_original_lacks_is_computed(finished_once, tiny_teacher, tmp_path):
    """At speed 1.1, a context window of 3 s holds 3.3 s of the recording."""
    corpora.write_audio(tmp_path / "corpus/a.wav", corpora.noise(160000))
    (tmp_path / "corpus/table.csv").write_text("id,path,start,end,text\nx,a.wav,4,5,HELLO\n")
    recipe = corpora.custom_recipe(tmp_path / "corpus", "--perturb-speed", "--context-window", "3")
    teacher = "--teacher", tiny_teacher, "--embedding-layer", "2", "--num-codebooks", "2", "--max-teacher-wer", "1000"
    recipe.run("--make", "indexes", *teacher, "--quantizer", next(finished_once.work.glob("exp/vq/*/*quantizer.pt")))
    computed = recipe.arrays(VQ, "train")
    recipe.run(*STRETCH, "stretch")
    stretched = recipe.arrays(VQ, "train")
    assert np.array_equal(stretched["x_sp1.1"], computed["x_sp1.1"])
    # The slower copy holds 2.7 s, so it starts 0.15 s into the original.
    assert stretched["x_sp0.9"].shape == computed["x_sp0.9"].shape
    assert np.array_equal(stretched["x_sp0.9"][0], computed["x"][7])


def test_a_combined_corpus_never_takes_stretched_indexes_for_computed_ones(finished, tmp_path):
    finished.run("--copy-indexes", "stretch")
    both = Recipe(tmp_path / "both", "--recipe", "combined", "--parts", finished.work, "--make", "indexes")
    assert "has copy_indexes stretch, not compute" in both.fail("--copy-indexes", "compute")
    both = Recipe(tmp_path / "other", "--recipe", "combined", "--parts", finished.work, "--make", "indexes")
    both.run()
    assert_same_arrays(both.arrays(VQ, "train"), {f"work-{name}": each for name, each in finished.arrays(VQ).items()})


@pytest.mark.parametrize(("window", "rate"), [(400, 16000), (1, 16000), (400, 24000)])
def test_any_length_and_rate_gives_the_models_count_and_the_nearest_frames(window, rate):
    model, rng = Extractor(), np.random.default_rng(0)
    model.sampling_rate, model.min_samples = rate, window

    def count(cut):
        return (round(cut.duration * rate) - window) // 320 + 1

    for own_rate in rng.choice([8000, 16000, 22050, 44100], 200).tolist():
        start, length = rng.integers(0, 10**6).item(), rng.integers(own_rate // 20, 30 * own_rate).item()
        recording, span = mono_recording("r", "r.wav", own_rate, 10**7), (start / own_rate, length / own_rate)
        said = [Supervision("a", "r", 0, span[1], 0)]
        cut = Cut(id="a", start=span[0], duration=span[1], channel=0, supervisions=said, recording=recording)
        copies, stored = [cut_at_speed(cut, recording_at_speed(recording, speed), speed) for speed in (0.9, 1.1)], {}

        def store(cut, pieces, stored=stored):
            stored[cut.id] = np.concatenate(list(pieces))
            return Row(cut.id)

        stretcher = Stretcher([cut, *copies], model, 320 / rate, store)
        assert stretcher.computed == [cut]
        row = stretcher.store(cut, iter([np.arange(count(cut))]))
        assert [each.id for each in stretcher.with_copies([row], print)] == ["a", "a_sp0.9", "a_sp1.1"]
        for copy in copies:
            places = ((np.arange(count(copy)) * 320 + window / 2) * copy.speed - window / 2) / 320
            assert np.abs(stored[copy.id] - places.clip(0, count(cut) - 1)).max() <= 0.51
        faults = stretcher.with_copies([Row("a", fault="damaged")], print)
        assert [each.fault for each in faults] == ["damaged"] * 3
