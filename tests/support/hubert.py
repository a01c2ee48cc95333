"""HuBERT folders as another tool would write them, and fairseq's and MERT's own datasets."""

import importlib
import sys
import types
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from khumbu.pretrain.options import DataOptions

CLASSES = 1000


def clock_folder(folder, seconds, label_rates, rate=24000, splits=("train",)):
    """Each sample's value is its time, and each label its own number, so any misalignment shows."""
    folder.mkdir(parents=True, exist_ok=True)
    lengths = [round(each * rate) for each in seconds]
    for row, length in enumerate(lengths):
        soundfile.write(folder / f"{row}.wav", np.arange(length) / rate / 16, rate, "FLOAT")
    for split in splits:
        (folder / f"{split}.tsv").write_text(f"{folder}\n" + "".join(f"{r}.wav\t{n}\n" for r, n in enumerate(lengths)))
        for label_rate in label_rates:
            rows = [np.arange(round(length * label_rate / rate)) for length in lengths]
            write_labels(folder, split, f"at{label_rate}", rows)
    return DataOptions(data=str(folder), labels=tuple(f"at{each}" for each in label_rates), sample_rate=rate)


def write_labels(folder, split, name, rows, classes=CLASSES):
    (folder / f"dict.{name}.txt").write_text("".join(f"{k} 1\n" for k in range(classes)))
    (folder / f"{split}.{name}").write_text("".join(" ".join(map(str, row.tolist())) + "\n" for row in rows))
    padded = np.full((len(rows), max(map(len, rows))), -1, np.int16)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row + 4
    np.save(folder / f"{split}.{name}.npy", padded)


def text_labels(folder, split, name):
    return [line.split() for line in (folder / f"{split}.{name}").read_text().splitlines()]


def table(folder, split):
    root, *rows = (folder / f"{split}.tsv").read_text().splitlines()
    return [(Path(root, name), int(length)) for name, length in (row.split("\t") for row in rows)]


class Peers:
    """The datasets' modules, unchanged, without the packages' __init__ files, which need Python 3.10 and hydra."""

    def __init__(self, fairseq, mert):
        packages = {"fairseq": fairseq / "fairseq", "fairseq.data": fairseq / "fairseq/data"}
        for name, path in (packages | {"mert_data": mert / "mert_fairseq/data"}).items():
            sys.modules[name] = types.ModuleType(name)
            sys.modules[name].__path__ = [str(path)]
        sys.modules["torchaudio"] = types.ModuleType("torchaudio")  # imported, and never called
        try:
            self._hubert = importlib.import_module("fairseq.data.audio.hubert_dataset").HubertDataset
            self._mert = importlib.import_module("mert_data.mert_dataset").MERTDataset
            self._dictionary = importlib.import_module("fairseq.data.dictionary").Dictionary
        finally:
            del sys.modules["torchaudio"]

    def dataset(self, whose, options, split, label_rates):
        """Set up from the options as their tasks do it."""
        import torch

        folder = Path(options.data)
        dictionaries = [self._dictionary.load(str(folder / f"dict.{name}.txt")) for name in options.labels]
        encoders = [partial(each.encode_line, append_eos=False, add_if_not_exist=False) for each in dictionaries]
        own = {}
        if options.numpy_memmap_label:
            encoders = [lambda row: (ids := torch.IntTensor(np.asarray(row)))[ids >= 0]] * len(encoders)
        if whose == "mert":
            own = {
                "npmemmap": options.numpy_memmap_label,
                "augmentation_effects": options.augmentation_effects,
                "augmentation_probs": [1 - rng for rng in options.augmentation_probs],
                "cqt_prediction_bin": options.cqt_loss_bin_dataloader,
            }
        return (self._mert if whose == "mert" else self._hubert)(
            str(folder / f"{split}.tsv"),
            options.sample_rate,
            [str(folder / f"{split}.{name}") for name in options.labels],
            label_rates,
            [each.pad() for each in dictionaries],
            [each.eos() for each in dictionaries],
            encoders,
            min_keep_sample_size=options.min_sample_size,
            max_sample_size=options.max_sample_size,
            pad_audio=options.pad_audio,
            normalize=options.normalize,
            store_labels=options.store_labels or options.numpy_memmap_label,
            random_crop=options.random_crop,
            **own,
        )
