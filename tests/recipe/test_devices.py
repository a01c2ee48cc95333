"""The teacher's precision, and the forms that a GPU or another processor takes."""

import numpy as np
import pytest

from khumbu import hardware
from support.driving import environment, warm_environment

INDEXES = "vq_fbank_layer2_cb2"
# In every process: the driver's file is there, and torch counts one card, which fails when it is used.
UNUSABLE_GPU = """
import os

def exists(path, exists=os.path.exists):
    if path == "/dev/nvidiactl":
        import torch

        def fail():
            raise RuntimeError("The NVIDIA driver on your system is too old")

        torch.cuda.device_count, torch.cuda._lazy_init = lambda: 1, fail
    return path == "/dev/nvidiactl" or exists(path)

os.path.exists = exists
"""


def teacher_options(teacher):
    sample = "--embedding-layer", "2", "--num-utts", "3", "--dev-sets", ""
    return "--teacher", teacher, *sample, "--stop-stage", "7", "--skip-stages", "4 5 6"


def test_auto_takes_this_machines_precision_and_the_work_directory_keeps_it(recipe, tiny_teacher):
    plain = warm_environment(KHUMBU_PLAIN_TORCH="1")
    assert "teacher_precision=float32" in recipe.run(*teacher_options(tiny_teacher), "--device", "cpu", env=plain)
    elsewhere = recipe.run("--stage", "7", "--stop-stage", "7", "--teacher-precision", "auto")
    assert "teacher_precision=float32" in elsewhere and "up to date" in elsewhere


@pytest.mark.long
def test_a_gpu_that_torch_cannot_use_is_passed_over_saying_why(recipe, tiny_teacher, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(UNUSABLE_GPU)
    variables = environment(PYTHONPATH=str(tmp_path))
    assert "cannot use the GPU on" in recipe.fail(*teacher_options(tiny_teacher), "--device", "cuda", env=variables)
    output = recipe.run(*teacher_options(tiny_teacher), env=variables)
    assert output.count("running on the CPU, since torch") == 1 and "stage 7 (teacher): utterances" in output


def test_the_torch_forms_in_small_batches_give_the_tuned_results(finished):
    before = {folder: finished.arrays(folder) for folder in ("fbank", "codec", INDEXES)}
    stages = "--stage", "4", "--stop-stage", "9", "--skip-stages", "6 7 8", "--force", "--batch-duration", "7"
    finished.run(*stages, env=warm_environment(KHUMBU_PLAIN_TORCH="1"))
    for folder, arrays in before.items():
        after = finished.arrays(folder)
        ours, tuned = (np.concatenate([each[name] for name in arrays]) for each in (after, arrays))
        assert (ours == tuned).mean() >= 0.995, folder
    finished.run("--stage", "8", "--stop-stage", "8")
    assert "multi_quantization's own encode gets" in (finished.work / "exp/log/quantizer/stage.log").read_text()


@pytest.mark.skipif(not hardware.runs_tuned_code(), reason="the plain forms are in torch")
def test_fbank_and_encodec_never_import_torch(recipe, tiny_encodec, tmp_path):
    """It would cost each worker over a second and 180 MB."""
    (tmp_path / "hooks/torch").mkdir(parents=True)
    (tmp_path / "hooks/torch/__init__.py").write_text("raise SystemError('torch was imported')")
    options = "--stop-stage", "5", "--codec-model", tiny_encodec, "--device", "cpu"
    assert "stage 5 (codec): utterances" in recipe.run(*options, env=environment(PYTHONPATH=str(tmp_path / "hooks")))
