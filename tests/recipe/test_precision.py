"""--teacher-precision int8, and stage 9's check of a precision on the user's own audio."""

import numpy as np
import pytest
import torch

from khumbu import hardware, teacher_indexes
from khumbu.teachers.precision import fastest_passing, rise_in_error
from support import models
from support.driving import assert_same_arrays, rewritten

VQ = "vq_fbank_layer2_cb2"
tuned = pytest.mark.skipif(not hardware.runs_tuned_code(), reason="this processor takes float32 for int8")


def stage_9(finished, *options):
    """With the quantizer given, so that stages 7 and 8 are not redone."""
    quantizer = next(finished.work.glob("exp/vq/*/*quantizer.pt"))
    return "--stage", "9", "--stop-stage", "9", "--quantizer", quantizer, *options


@tuned
def test_int8_is_checked_once_and_its_indexes_depend_on_neither_batch_nor_workers(finished):
    exact = finished.arrays(VQ)
    options = stage_9(finished, "--teacher-precision", "int8")
    assert "the teacher runs in int8; the indexes' error is " in finished.run(*options)
    rounded = finished.arrays(VQ)
    assert 0.8 < np.concatenate([(rounded[name] == exact[name]).ravel() for name in exact]).mean() < 1
    assert "up to date" in (again := finished.run(*options)) and "the teacher runs in" not in again
    cut = next(cut for cut in finished.cuts(VQ) if "_sp" not in cut.id)
    assert np.array_equal(teacher_indexes(finished.work)(cut.load_audio()[0]), rounded[cut.id])
    finished.run(*options, "--force", "--nj", "2", "--batch-duration", "1")
    assert_same_arrays(finished.arrays(VQ), rounded)


@tuned
def test_a_named_precision_that_fails_stops_the_run_and_one_among_several_is_passed_over(finished, tmp_path):
    """This teacher's layer adds a huge constant and takes it away again, which leaves int8 no bits."""
    model = models.make_teacher()
    with torch.no_grad():
        layer = model.wav2vec2.encoder.layers[1].feed_forward
        layer.intermediate_dense.weight[0], layer.intermediate_dense.bias[0] = 0, 1000
        layer.output_dense.weight[:, 0] = 0
    teacher, before = (
        ("--teacher", models.save_teacher(tmp_path / "frail", model)),
        finished.snapshot(f"data/{VQ}/**/*"),
    )
    message = finished.fail(*stage_9(finished, *teacher, "--teacher-precision", "int8"))
    assert "in int8, and 2% is the most allowed" in message
    assert not rewritten(before, finished.snapshot(f"data/{VQ}/**/*"))
    assert "the teacher runs in float32" in finished.run(*stage_9(finished, "--teacher-precision", "float32,int8"))
    assert "up to date" in finished.run("--stage", "9", "--stop-stage", "9", "--teacher-precision", "int8 float32")


@tuned
def test_a_corpus_too_small_to_repay_the_check_takes_int16(finished):
    assert "the teacher runs in" not in finished.run(*stage_9(finished, "--teacher-precision", "int8 int16"))
    indexes = finished.snapshot(f"data/{VQ}/**/*.h5")
    finished.run(*stage_9(finished, "--teacher-precision", "int16"))
    assert indexes and finished.snapshot(f"data/{VQ}/**/*.h5") == indexes


def test_indexes_that_were_made_without_a_check_stand(finished):
    finished.run(*stage_9(finished, "--teacher-precision", "bfloat16"))
    checks = list(finished.work.glob("state/stamps/codebooks/*/precision_0/*.json"))
    assert len(checks) == 2
    for stamp in checks:
        stamp.unlink()
    assert "up to date" in finished.run("--stage", "9", "--stop-stage", "9")


@pytest.mark.parametrize(
    ("rises", "seconds", "chosen"),
    [
        ((0.01, 0.0), (6, 10), "int8"),
        ((0.03, 0.0), (6, 10), "int16"),
        ((0.01, 0.0), (9.5, 10), "int16"),
        ((0.01, 0.0), (0.1, 0.3), "int16"),
        ((0.01, 0.03), (12, 10), "int8"),
        ((0.03, 0.03), (6, 10), ""),
    ],
)
def test_the_fastest_that_passes_is_taken_if_it_is_clearly_faster(rises, seconds, chosen):
    rises, seconds = (dict(zip(("int8", "int16"), each, strict=True)) for each in (rises, seconds))
    assert fastest_passing(rises, seconds) == chosen


def test_huge_frames_do_not_hide_a_rise():
    rng = np.random.default_rng(0)
    exact = rng.normal(size=(1000, 16)).astype("f")
    exact[:4] *= 300
    rise = rise_in_error(exact, lambda frames: np.rint(frames).clip(-5, 5))
    assert rise(exact) == 0 and 0.3 < rise(exact + rng.normal(0, 0.2, exact.shape).astype("f")) < 0.7
