"""The model with its data, as the training loop takes them."""

import math
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch
import transformers

from khumbu.arrays import Array
from khumbu.hubert_data.folder import HubertDir
from khumbu.hubert_data.tables import PAD
from khumbu.pretrain.dataset import HubertDataset
from khumbu.pretrain.objective import MaskedPrediction, Transcription, load_encoder, new_encoder
from khumbu.pretrain.options import HOP, RECEPTIVE_FIELD, DataOptions
from khumbu.training.batching import Batcher
from khumbu.training.ctc import span_mask
from khumbu.training.folder import RunFolder, read_record
from khumbu.training.plan import Batch, Session


class Request(NamedTuple):
    split: str
    rows: Array
    crop: int | None
    starts: Array | None = None


def labels_at_frames(labels: Array, frames: int, labels_a_sample: float) -> Array:
    """The label under the middle of each of the model's frames, at any two rates."""
    places = ((HOP * np.arange(frames) + RECEPTIVE_FIELD / 2) * labels_a_sample).astype(int)
    return np.pad(labels, ((0, 0), (0, 1)), constant_values=PAD)[:, places.clip(max=labels.shape[1])]


def _commonest_label(data: HubertDataset) -> int:
    """The best constant guess at the first target, which accuracy is held against."""
    counts = Counter(label for row in data.kept.tolist() for label in data.labels[0].read(row).tolist())
    return int(max(counts, key=counts.__getitem__, default=PAD))


class PretrainingExperiment:
    def __init__(self, root: Path, session: Session) -> None:
        folder = RunFolder(root / session.folder)
        record = read_record(folder)
        assert record
        self._settings, self.identity = record.settings, session.data["identity"]
        self._options = options = msgspec.convert(session.data["options"], DataOptions)
        self._dataset = lru_cache(maxsize=2)(lambda split: HubertDataset(options, split))
        self._commonest = 0  # not yet counted
        config, start = transformers.HubertConfig.from_dict(record.model["encoder"]), session.data["init_model"]
        is_new = not folder.checkpoint("last").exists()
        hubert = load_encoder(Path(start), config) if start and is_new else new_encoder(config, options.sample_rate)
        gradient, sizes = record.settings["conv_gradient"], record.model["dictionary_sizes"]
        self.objective: torch.nn.Module = (
            Transcription(hubert, gradient, sizes[0])
            if options.fine_tuning
            else MaskedPrediction(
                hubert, gradient, record.settings["feature_penalty"], sizes, options.cqt_loss_bin_dataloader
            )
        )

    def _batcher(self, data: HubertDataset, rows: Array, crop: int | None) -> Batcher:
        sizes = np.minimum(data.sizes[rows], (data.is_croppable and crop) or math.inf)
        return Batcher(sizes / self._options.sample_rate, None, self._settings["pretrain_max_duration"])

    def training_batches(self, epoch: int) -> list[Request]:
        """A crop of each row of the epoch's split."""
        seed = self._settings["seed"]
        split, crop = self._options.split_at(epoch, seed), self._options.crop_at(epoch)
        data, rng = self._dataset(split), np.random.default_rng([seed, epoch])
        rows = rng.permutation(data.kept)  # most are cropped to one length, and would otherwise stay in order
        return [
            Request(split, rows[places], crop)
            for places in self._batcher(data, rows, crop).shuffled("batch_shuffle", rng)
        ]

    def validation_batches(self) -> list[Request]:
        """Each row in as many of the first epoch's crops as it holds, so that all epochs are measured alike."""
        if not HubertDir(Path(self._options.data)).table("valid").exists():
            return []
        data = self._dataset("valid")
        crop = self._options.crop_at(1) if data.is_croppable else None
        stride = -(-crop // data.step) * data.step if crop else 1
        tiles = [
            (row, start)
            for row in data.kept
            for start in range(0, max(0, data.sizes[row] - (crop or math.inf)) + 1, stride)
        ]
        if not tiles:
            return []
        rows, starts = np.array(tiles).T
        self._commonest = self._commonest or _commonest_label(data)
        return [
            Request("valid", rows[places], crop, starts[places])
            for places in self._batcher(data, rows, crop).shortest_first()
        ]

    def load(self, request: Request, seed: int | None) -> Batch:
        data, rate = self._dataset(request.split), self._options.sample_rate
        fixed = [] if request.starts is None else [int(request.rows[0]), int(request.starts[0])]
        rng = np.random.default_rng(fixed if seed is None else seed)
        crops = data.crops(request.rows, request.crop, None if seed is None else rng, request.starts)
        frames = (crops.lengths - RECEPTIVE_FIELD) // HOP + 1
        mask = span_mask(frames, frames.max(), self._settings["mask_prob"], self._settings["mask_length"], rng)
        if self._options.fine_tuning:
            labels, mask = crops.labels[0], mask & (seed is not None)
        else:
            pairs = zip(crops.labels, data.label_rates, strict=True)
            labels = np.stack([labels_at_frames(each, frames.max(), own / rate) for each, own in pairs], -1)
        arrays = {
            "audio": crops.audio,
            "lengths": crops.lengths,
            "frames": frames,
            "mask": mask,
            "labels": labels,
            "cqt": crops.cqt,
        }
        batch: Batch = {name: torch.from_numpy(array) for name, array in arrays.items() if array is not None}
        batch |= {"seconds": int(crops.lengths.sum()) / rate, "is_padded": bool(np.ptp(crops.lengths))}
        return batch | ({"commonest": self._commonest} if seed is None else {})
