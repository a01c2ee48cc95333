"""A few updates of each model in each precision, by the real loop, on one batch that it should start to learn."""

import copy
import math
from functools import partial

import numpy as np
import torch
import transformers

from gpu.bench import voice
from khumbu.adapt import ctc, whisper
from khumbu.asr.architecture import PRESETS, Architecture
from khumbu.asr.distillation import CodebookHead
from khumbu.asr.experiment import StudentObjective
from khumbu.asr.model import DeepSpeech2
from khumbu.hubert_data.tables import FIRST_ID
from khumbu.pretrain import presets
from khumbu.pretrain.objective import MaskedPrediction, encoder_config, new_encoder
from khumbu.training import checkpoints
from khumbu.training.folder import RunFolder
from khumbu.training.loop import Trainer
from khumbu.training.plan import Plan
from khumbu.training.team import Team

BINS, TOKENS, BOOKS = 80, 30, 4
MOST_DRIFT = {"float32": 0.005, "bfloat16": 0.03, "float16": 0.01}  # of the loss before training, from the CPU's


class OneBatch:
    identity = "one batch"

    def __init__(self, objective, batch, updates):
        self.objective, self._batch, self._updates = objective, batch, updates

    def training_batches(self, epoch):
        return [0] * self._updates

    def validation_batches(self):
        return [0]

    def load(self, batch, seed):
        return self._batch


def student(bench, preset, online=False):
    shape = PRESETS[preset] | ({"front": "narrow", "rnn_type": "lstm", "num_rnn_layers": 4} if online else {})
    sizes = bench.size((shape["rnn_size"], shape["num_rnn_layers"]), (8, 1))
    architecture = Architecture("online" if online else "offline", shape["front"], shape["rnn_type"], *sizes)
    model, lengths = DeepSpeech2(architecture, BINS, TOKENS), torch.tensor(bench.size([300, 240, 170, 100], [40, 30]))
    frames, counts = int(architecture.output_frames(lengths.max())), lengths // 15
    batch = {
        "features": torch.randn(len(lengths), int(lengths.max()), BINS),
        "lengths": lengths,
        "tokens": torch.randint(3, TOKENS, (len(lengths), int(counts.max()))),
        "token_counts": counts,
        "least_frames": 2 * counts,
        "indexes": torch.randint(256, (len(lengths), frames, BOOKS)),
        "seconds": float(lengths.sum()) / 100,
    }
    return StudentObjective(model, CodebookHead(model.width, BOOKS, False), 1, 0.1), batch


def mert(bench):
    shape = presets.PRESETS["mert-95m"] | bench.size({}, {"width": 32, "layers": 1, "heads": 2, "positions": 16})
    config = encoder_config(shape | {"dropout": 0.0, "layerdrop": 0.0})
    config.conv_dim = bench.size(config.conv_dim, [16] * 7)
    audio = torch.from_numpy(np.stack([voice(bench.size(5, 0.5), 16000, seed) for seed in range(2)]))
    lengths = torch.tensor([audio.shape[1], audio.shape[1] * 3 // 4])
    frames = (lengths - 400) // 320 + 1
    places = torch.arange(int(frames.max()))
    batch = {
        "audio": audio,
        "lengths": lengths,
        "frames": frames,
        "is_padded": True,
        "mask": (places % 10 < 5) & (places < frames[:, None]),
        "labels": FIRST_ID + torch.randint(8, (2, len(places), BOOKS)),
        "cqt": torch.rand(2, len(places), 84),
        "seconds": float(lengths.sum()) / 16000,
    }
    return MaskedPrediction(new_encoder(config, 16000), 0.1, 10.0, [1024] * BOOKS, 84), batch


def adapted(bench, is_whisper):
    """All layers above the first, as on a GPU."""
    width, layers, frames = bench.size((384, 4, 1500) if is_whisper else (768, 12, 300), (32, 2, 40))
    if is_whisper:
        sizes = {
            f"{side}_{name}": n
            for side in ("encoder", "decoder")
            for name, n in (("layers", layers), ("attention_heads", 4))
        }
        config = transformers.WhisperConfig(d_model=width, **sizes)
        objective = whisper.Upper(transformers.WhisperForConditionalGeneration(config), 1)
    else:
        config = transformers.Wav2Vec2Config(hidden_size=width, num_hidden_layers=layers, num_attention_heads=4)
        objective = ctc.Upper(transformers.Wav2Vec2ForCTC(config), 1, 0, 4)
    batch = {
        "activations": torch.randn(2, frames, width).half(),
        "frames": torch.tensor([frames, frames * 3 // 4]),
        "labels": torch.randint(4, TOKENS, (2, 10)),
        "counts": torch.tensor([10, 7]),
        "seconds": frames / 25,
    }
    return objective, batch


def trainer_on(bench, device, objective, batch, precision):
    # The scaler starts so high that float16 skips its first updates.
    updates = bench.size(30, 14) if precision == "float16" else bench.size(10, 3)
    plan = Plan(num_epochs=1, lr=bench.size(1e-4, 3e-3), grad_clip=5.0, precision=precision)
    (folder := bench.folder / f"run{len(list(bench.folder.iterdir()))}").mkdir()
    team = Team([torch.device(device.name).index] if device.is_gpu else [], under_torchrun=False)
    experiment = OneBatch(copy.deepcopy(objective), batch, updates)
    return Trainer(experiment, plan, RunFolder(folder), team, lambda seconds: None), RunFolder(folder)


def learns(bench, make):
    torch.manual_seed(0)
    objective, batch = make(bench)
    expected, found = trainer_on(bench, bench.cpu, objective, batch, "float32")[0].validate()["loss"], []
    for precision, most in MOST_DRIFT.items():
        trainer, folder = trainer_on(bench, bench.device, objective, batch, precision)
        before = trainer.validate()["loss"]
        assert math.isclose(before, expected, rel_tol=most), f"the loss is {before} in {precision}, not {expected}"
        trainer.run()
        (figures,) = checkpoints.load(folder.checkpoint("last"))["position"]["history"]
        assert figures["valid_loss"] < before, f"the loss went from {before} to {figures['valid_loss']} in {precision}"
        found.append(f"{precision} {figures['valid_loss']:.4g}")
        for checkpoint in folder.root.glob("*.pt"):
            checkpoint.unlink()
    return f"loss from {expected:.4g} to {', '.join(found)}"


MODELS = {
    **{f"student, {preset}": partial(student, preset=preset) for preset in ("small", "base", "published")},
    "student, online": partial(student, preset="base", online=True),
    "mert-95m": mert,
    "adapting wav2vec2": partial(adapted, is_whisper=False),
    "adapting Whisper": partial(adapted, is_whisper=True),
}
ALL = {f"training, {name}": partial(learns, make=make) for name, make in MODELS.items()}
