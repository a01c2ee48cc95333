"""The student with its data, as the training loop takes them."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from khumbu.arrays import Array
from khumbu.asr import augmentation, runtime
from khumbu.asr.architecture import Architecture
from khumbu.asr.distillation import NO_INDEX, CentresHead, CodebookHead
from khumbu.asr.examples import Examples
from khumbu.asr.layers import BatchNorm, valid_frames
from khumbu.asr.model import DeepSpeech2
from khumbu.asr.student import Student, computed_features
from khumbu.asr.vocabulary import Vocabulary, least_frames
from khumbu.audio.files import BadAudio
from khumbu.errors import UserError
from khumbu.features.loading import load_features, load_indexes, load_samples, supervised_frames
from khumbu.manifests import Cut, TemporalArray
from khumbu.storage import jsonl
from khumbu.table.columns import numbered
from khumbu.teachers.choice import INDEXES
from khumbu.training.batching import Batcher
from khumbu.training.folder import RunFolder, read_record
from khumbu.training.plan import Batch, Session, Total


class StudentObjective(nn.Module):
    def __init__(
        self,
        student: DeepSpeech2,
        head: nn.Module | None = None,
        layer: int = 0,
        scale: float = 0,
        other_heads: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.student, self.codebook_head, self._layer, self._scale = student, head, layer, scale
        self.other_heads = nn.ModuleList(other_heads)

    def forward(self, batch: Batch) -> dict[str, Total]:
        """The loss is summed over each utterance. One whose text cannot fit its frames counts for nothing.

        One without text has only the loss on its indexes.
        """
        output = self.student(batch["features"], batch["lengths"])
        fits = output.lengths >= batch["least_frames"]
        log_probs, tokens = output.log_probs.transpose(0, 1), batch["tokens"]
        losses = F.ctc_loss(log_probs, tokens, output.lengths, batch["token_counts"], 0, "none", zero_infinity=True)
        has_text = batch["token_counts"] > 0
        ctc = Total((losses * has_text).sum(), int((fits & has_text).sum()))
        if self.codebook_head is None or "indexes" not in batch:
            return {"loss": ctc}
        valid = valid_frames(output.lengths * fits, log_probs.shape[0])
        hidden, heads = output.hidden[self._layer - 1][valid], enumerate([self.codebook_head, *self.other_heads])
        own = {numbered("codebook", n): head(hidden, batch[numbered("indexes", n)][valid]) for n, head in heads}
        # Their mean, so that one scale suits any number of teachers.
        distilled = sum(each.sum for each in own.values()) / len(own)
        return {"loss": Total(ctc.sum + self._scale * distilled, int(fits.sum())), "ctc": ctc} | own


_FRAME_SECONDS = runtime.HOP / runtime.RATE
_TEACHERS_FIRST_CENTRE = 0.625  # in frames: its windows are a quarter longer than their hop


def features_of(cut: Cut, kind: str, bins: int) -> Array:
    """Stored or computed, without any context around the supervision."""
    if kind == "fbank" and cut.features and cut.features.num_features == bins:
        features = load_features(cut)
    else:
        try:
            features = computed_features(load_samples(cut, runtime.RATE), kind, bins)
        except BadAudio as fault:
            raise UserError(f"{cut.recording.sources[0].source}: {fault}. Mend it, and rerun from stage 1.") from None
    return supervised_frames(features, cut, _FRAME_SECONDS)


def frames_a_frame(architecture: Architecture, frame_shift: float) -> int:
    """The teacher's frames that each of the student's predicts."""
    return math.ceil(architecture.stride * _FRAME_SECONDS / frame_shift - 1e-6)


def aligned_indexes(
    indexes: Array, frame_shift: float, architecture: Architecture, frames: int, start: float, pace: float
) -> Array:
    """For each output frame, the indexes of the teacher's nearest frames, side by side.

    The student's input begins `start` seconds into the cut, and its frames are `pace` times as far apart as usual.
    """
    inputs = architecture.stride * np.arange(architecture.output_frames(frames)) + architecture.first_centre
    centres = (start + (inputs + 0.5) * pace * _FRAME_SECONDS) / frame_shift - _TEACHERS_FIRST_CENTRE
    count = frames_a_frame(architecture, frame_shift)
    places = np.floor(centres[:, None] + np.arange(count) - count / 2 + 1).astype(int)
    chosen: Array = indexes[places.clip(0, len(indexes) - 1)].astype(np.int64)
    chosen[(places < 0) | (places >= len(indexes))] = NO_INDEX
    return chosen.reshape(len(inputs), -1)


class StudentExperiment:
    def __init__(self, root: Path, session: Session) -> None:
        folder, data = RunFolder(root / session.folder), session.data
        record = read_record(folder)
        assert record
        self._settings = settings = record.settings
        self._student, self._vocabulary, self.identity = Student.of(folder), Vocabulary(folder.root), data["identity"]
        self._examples = {role: Examples(root / path) for role, path in data["examples"].items()}
        limits = settings["batch_size"], settings["max_duration"]
        self._batchers = {role: Batcher(each.seconds, *limits) for role, each in self._examples.items()}
        self._noises = list(jsonl.read(root / data["musan"], Cut)) if settings["musan_prob"] else []

        model = self._student.build(settings["dropout"])
        for norm in model.modules():
            if isinstance(norm, BatchNorm):
                norm.frozen = settings["freeze_norm"]
        scale = settings["codebook_loss_scale"]
        self._teachers = range(settings.get("teachers", 1) if scale else 0)
        head, *others = [self._head(folder, model.width, teacher) for teacher in self._teachers] or [None]  # type: ignore[list-item]
        layer = settings.get("distillation_layer", 0)
        self.objective: torch.nn.Module = StudentObjective(model, head, layer, scale, others)

    def _head(self, folder: RunFolder, width: int, teacher: int) -> torch.nn.Module:
        stored = _stored_indexes(self._examples["train"][0], teacher)
        frames = frames_a_frame(self._student.architecture, stored.frame_shift)
        if self._settings.get("distillation_target") == "centres":
            return CentresHead(width, frames, np.load(folder.centres.with_stem(numbered(folder.centres.stem, teacher))))
        return CodebookHead(width, frames * stored.num_features, self._settings["joint_codebook_loss"])

    def training_batches(self, epoch: int) -> list[tuple[str, Array]]:
        settings, batcher = self._settings, self._batchers["train"]
        if epoch == 1 and settings["sortagrad"]:
            batches = batcher.shortest_first()
        else:
            batches = batcher.shuffled(settings["shuffle_method"], np.random.default_rng([settings["seed"], epoch]))
        return [("train", places) for places in batches]

    def validation_batches(self) -> list[tuple[str, Array]]:
        return [("dev", places) for places in self._batchers["dev"].shortest_first()] if "dev" in self._batchers else []

    def load(self, batch: tuple[str, Array], seed: int | None) -> Batch:
        cuts = [self._examples[batch[0]][place] for place in batch[1]]
        rng = None if seed is None else np.random.default_rng(seed)
        tokens = [self._vocabulary.encode(cut.text or "") for cut in cuts]
        needed = list(map(least_frames, tokens))
        features, paces = zip(*(self._inputs(*pair, rng) for pair in zip(cuts, needed, strict=True)), strict=True)
        loaded: Batch = {
            "features": pad_sequence([torch.from_numpy(each) for each in features], batch_first=True),
            "lengths": torch.tensor(list(map(len, features))),
            "tokens": pad_sequence([torch.tensor(each, dtype=torch.long) for each in tokens], batch_first=True),
            "token_counts": torch.tensor(list(map(len, tokens))),
            "least_frames": torch.tensor(needed),
            "seconds": sum(cut.supervisions[0].duration for cut in cuts),
        }
        for teacher in self._teachers if batch[0] == "train" else ():
            indexes = list(map(partial(self._indexes, teacher), cuts, map(len, features), paces))
            loaded[numbered("indexes", teacher)] = pad_sequence(indexes, batch_first=True, padding_value=NO_INDEX)
        return loaded

    def _inputs(self, cut: Cut, outputs_needed: int, rng: np.random.Generator | None) -> tuple[Array, float]:
        """The features, and by how much they were sped up."""
        settings, form, architecture = self._settings, self._student.features, self._student.architecture
        features = features_of(cut, form["kind"], form["bins"])
        frames = len(features)
        if rng is None:
            return runtime.normalised(features, form), 1.0
        if self._noises and rng.random() < settings["musan_prob"]:
            noise = features_of(self._noises[rng.integers(len(self._noises))], form["kind"], form["bins"])
            features = augmentation.mixed(features, noise, rng)
        if most := settings["warp"]:
            fewest = (outputs_needed - 1) * architecture.stride + architecture.least_frames
            features = augmentation.stretched(features, max(fewest, round(frames * rng.uniform(1 - most, 1 + most))))
            features = augmentation.warped(features, rng.uniform(1 - most / 2, 1 + most / 2))
        features = runtime.normalised(features, form)
        return augmentation.masked(features, rng) if settings["spec_augment"] else features, frames / len(features)

    def _indexes(self, teacher: int, cut: Cut, frames: int, pace: float) -> torch.Tensor:
        stored, start = _stored_indexes(cut, teacher), cut.supervisions[0].start
        indexes = load_indexes(stored)
        return torch.from_numpy(
            aligned_indexes(indexes, stored.frame_shift, self._student.architecture, frames, start, pace)
        )


def _stored_indexes(cut: Cut, teacher: int) -> TemporalArray:
    return msgspec.convert((cut.custom or {})[numbered(INDEXES, teacher)], TemporalArray)
