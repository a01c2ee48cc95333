"""The teacher's precision, and the forms that a GPU or another processor takes."""

import numpy as np

from khumbu.models.device import fastest_precision
from support.driving import environment

INDEXES = "vq_fbank_layer2_cb2"


def test_auto_takes_this_machines_precision_and_the_work_directory_keeps_it(recipe, tiny_teacher):
    teacher = "--teacher", tiny_teacher, "--embedding-layer", "2", "--num-utts", "3", "--dev-sets", ""
    expected = f"teacher_precision={fastest_precision('auto')}"
    assert expected in recipe.run(*teacher, "--stop-stage", "7", "--skip-stages", "4 5 6")
    elsewhere = recipe.run(
        "--stage", "7", "--stop-stage", "7", "--teacher-precision", "auto", env=environment(KHUMBU_PLAIN_TORCH="1")
    )
    assert expected in elsewhere and "up to date" in elsewhere


def test_the_torch_forms_in_small_batches_give_the_tuned_results(finished):
    before = {folder: finished.arrays(folder) for folder in ("fbank", "codec", INDEXES)}
    stages = "--stage", "4", "--stop-stage", "9", "--skip-stages", "6 7 8", "--force", "--batch-duration", "7"
    finished.run(*stages, env=environment(KHUMBU_PLAIN_TORCH="1"))
    for folder, arrays in before.items():
        after = finished.arrays(folder)
        ours, tuned = (np.concatenate([each[name] for name in arrays]) for each in (after, arrays))
        assert (ours == tuned).mean() >= 0.995, folder
    assert "multi_quantization's own encode gets" in finished.run("--stage", "8", "--stop-stage", "8")
