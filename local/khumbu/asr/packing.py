"""Stage 13's task: the student as a folder that runs without khumbu, checked against its checkpoint."""

import json
import shutil
from pathlib import Path

import numpy as np
import torch

from khumbu.asr import runtime
from khumbu.asr.model import DeepSpeech2
from khumbu.asr.onnx_graph import state_shape, to_onnx
from khumbu.asr.student import Student
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.training import checkpoints
from khumbu.training.folder import RunFolder

_CHECKED_FRAMES = 7, 50, 333
_TOLERANCE = 1e-3  # in a probability
_ANALYSIS = {
    "fbank": "Kaldi's log-mel of samples in [-1, 1]: povey windows of 25 ms every 10, 20-7600 Hz, mirrored edges",
    "spectrogram": "log power density: Hann windows of 20 ms every 10, of the audio at -20 dB",
}


def average(job: Job) -> None:
    folder, epochs = RunFolder(job.path("folder")), job.param("epochs", list[int])
    weights = checkpoints.averaged(map(folder.epoch, epochs))
    checkpoints.write(job.output(folder.checkpoint(job.param("name", str))), model=weights, epochs=epochs)


def pack(job: Job) -> None:
    folder, packed = RunFolder(job.path("folder")), job.path("packed")
    student = Student.of(folder)
    model, features = student.trained(folder, job.settings["checkpoint"]), student.features
    data = to_onnx(model, features["bins"]).SerializeToString()
    if not (difference := greatest_difference(model, data, features["bins"])) <= _TOLERANCE:
        raise UserError(f"the ONNX model's probabilities differ from the checkpoint's by {difference:.2g}.")
    config = {
        "format": runtime.FORMAT_VERSION,
        "model_type": student.architecture.model_type,
        "checkpoint": job.settings["checkpoint"],
        "sampling_rate": runtime.RATE,
        "frames_an_output": student.architecture.stride,
        "least_frames": student.architecture.least_frames,
        "state_shape": state_shape(model),
        "blank": 0,
        "features": {"analysis": _ANALYSIS[features["kind"]]} | features,
    }
    job.output(packed / "model.onnx").write_bytes(data)
    job.output(packed / "config.json").write_text(json.dumps(config, indent=1))
    for source in filter(Path.exists, (folder.root / "tokens.txt", folder.root / "bpe.model")):
        shutil.copyfile(source, job.output(packed / source.name))
    shutil.copyfile(runtime.__file__, script := job.output(packed / "transcribe.py"))
    script.chmod(script.stat().st_mode | 0o111)
    job.facts |= {"difference": difference, "megabytes": len(data) / 1e6}


@torch.no_grad()
def greatest_difference(model: DeepSpeech2, exported: bytes, bins: int) -> float:
    session = runtime.session_of(exported)
    state = {"state": np.zeros(shape, np.float32)} if (shape := state_shape(model)) else {}
    differences = []
    for frames in _CHECKED_FRAMES:
        features = np.random.default_rng(frames).standard_normal((1, frames, bins), np.float32)
        expected = model(torch.from_numpy(features), torch.tensor([frames])).log_probs.exp().numpy()
        differences.append(np.abs(np.exp(session.run(None, {"features": features} | state)[0]) - expected).max())
    return float(np.max(differences))
