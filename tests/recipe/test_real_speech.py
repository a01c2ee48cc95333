"""On real speech, where KHUMBU_TEST_CORPORA names some."""

import os
import re
import shutil
from pathlib import Path

import kaldialign
import numpy as np
import pytest
import torch
import transformers
from lhotse.recipes import prepare_librispeech

from khumbu.teachers.teacher import Teacher
from support import models
from support.corpora import DEV, TRAIN
from support.driving import Recipe, warm_environment
from support.references import assert_fbank_equals_lhotses

TEACHER = "facebook/wav2vec2-base-960h"


def test_librispeech_manifests_and_fbank_equal_lhotses(real_corpora, tmp_path):
    recipe = Recipe(tmp_path, "--recipe", "mini_librispeech", "--corpus-dir", real_corpora / "LibriSpeech")
    recipe.run("--stop-stage", "4", "--perturb-speed")
    for name, expected in prepare_librispeech(real_corpora / "LibriSpeech", dataset_parts=[TRAIN, DEV]).items():
        for kind in ("recordings", "supervisions"):
            assert recipe.records("manifests", name, kind) == {item.id: item.to_dict() for item in expected[kind]}
    assert_fbank_equals_lhotses(recipe.cuts("fbank"))


@pytest.mark.hub
def test_the_default_teacher_equals_transformers(real_corpora, tmp_path):
    chapter = sorted((real_corpora / "LibriSpeech/test-clean").glob("*/*"))[0]
    folder = shutil.copytree(chapter, tmp_path / "corpus/test-clean" / chapter.parent.name / chapter.name)
    (transcript,) = folder.glob("*.trans.txt")
    transcript.write_text("".join(transcript.read_text().splitlines(keepends=True)[:2]))
    for path in sorted(folder.glob("*.flac"))[2:]:
        path.unlink()

    recipe = Recipe(tmp_path / "work", "--recipe", "mini_librispeech", "--corpus-dir", tmp_path / "corpus")
    sets = ("--train-sets", "", "--dev-sets", "", "--test-sets", "test-clean")
    online = warm_environment(HF_HUB_OFFLINE=os.environ.get("HF_HUB_OFFLINE", "0"))
    result = recipe.attempt(*sets, "--skip-stages", "4 5 6", env=online)
    if "the hub does not give it" in result.stderr:
        pytest.skip(f"{TEACHER} cannot be downloaded here")
    assert result.returncode == 0, result.stderr

    recogs = next(recipe.work.glob("exp/vq/*/recogs-*")).read_text()
    processor = transformers.Wav2Vec2Processor.from_pretrained(TEACHER)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(TEACHER).eval()
    errors = words = 0
    for cut in recipe.cuts("cuts", "test-clean"):
        samples = cut.load_audio()[0]
        with torch.no_grad():
            logits = model(processor(samples, sampling_rate=16000, return_tensors="pt").input_values).logits
        said, heard = cut.supervisions[0].text.split(), processor.decode(logits[0].argmax(-1)).split()
        assert f"{cut.id}:\thyp={heard}\n" in recogs
        errors, words = errors + kaldialign.edit_distance(said, heard)["total"], words + len(said)
    assert re.search(r"%WER ([\d.]+)%", result.stdout)[1] == f"{100 * errors / words:.2f}"

    snapshot = Path(transformers.utils.cached_file(TEACHER, "config.json")).parent
    np.testing.assert_allclose(Teacher(snapshot, 9)(samples), models.hidden_states(snapshot, samples)[9], atol=1e-3)
