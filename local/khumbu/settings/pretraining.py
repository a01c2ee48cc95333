"""The settings of stage 10's HuBERT folder, and of stage 14. Those of the data have fairseq's and MERT's names."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from khumbu.settings import values as v
from khumbu.settings.option import option

T = TypeVar("T")
EFFECTS = ("inbatch_noise_augment", "mute", "gaussian_noise", "polarity")
_SAMPLES = v.integer(0, 10**12)


def _export(default: T, parse: Callable[[str], Any], about: str, stages: str = "export") -> T:
    return option(default, parse, "Exports", stages, about)


def _data(default: T, parse: Callable[[str], Any], about: str) -> T:
    return option(default, parse, "Pre-training: the data", "pretrain", about)


def _training(default: T, parse: Callable[[str], Any], about: str) -> T:
    return option(default, parse, "Pre-training (an option without a default takes the preset's)", "pretrain", about)


@dataclass(frozen=True)
class PretrainingSettings:
    label_sets: tuple[str, ...] = _export(
        ("codec",),
        v.ListOf(v.Choice("codec", "teacher", "kmeans", "ltr", "wrd")),
        "the labels in data/hubert; with teacher, stage 9 also covers the dev sets",
    )
    sample_rate: int | None = _export(
        None,
        v.integer(8000, 192_000),
        "of that audio and the model; by default 16000, or 24000 for mert-95m",
        "export pretrain",
    )
    export_window: int = _export(30, v.integer(1, 3600), "a cut of over twice these seconds becomes rows of them")
    sharding_data: int = _export(
        -1,
        v.integer(-1, 256),
        "write the training rows in this many shards, and train on one an epoch",
        "export pretrain",
    )
    kmeans_layer: int = _export(0, v.integer(0, 1000), "the layer of --teacher to cluster; 0 for MFCCs")
    num_clusters: int = _export(100, v.integer(2, 20_000), "of k-means")

    pretrain_preset: str = _training("small", v.Choice("demo", "small", "mert-95m"), "the model, and how to train it")
    pretrain_epochs: int | None = _training(None, v.integer(1, 10**6), "epochs in all; more continue a run")
    max_updates: int | None = _training(None, v.integer(1), "stop there, with the learning rate falling to zero")
    pretrain_lr: float | None = _training(None, v.number(1e-9, 10), "Adam's learning rate")
    pretrain_warmup_steps: int | None = _training(None, v.integer(0), "updates over which the learning rate rises")
    pretrain_max_duration: float | None = _training(None, v.number(0.1, 1e5), "the most seconds in a process's batch")
    pretrain_accum_grad: int | None = _training(None, v.integer(1, 10_000), "batches to an update")
    mask_prob: float | None = _training(None, v.number(0.01, 1), "the share of frames masked, before spans overlap")
    mask_length: int | None = _training(None, v.integer(1, 1000), "frames in a span")
    init_model: Path | None = _training(None, v.path, "a HuBERT folder to start from, in place of the preset's model")

    data: Path | None = _data(None, v.path, "a folder with train.tsv and valid.tsv; by default data/hubert")
    label_dir: Path | None = _data(None, v.path, "the folder of labels and dictionaries; by default that of --data")
    labels: tuple[str, ...] = _data((), v.ListOf(v.name), "by name; by default all frame labels, or to fine-tune, ltr")
    label_rate: float | None = _data(
        None, v.number(-1, 1e4), "labels a second, or -1 for sequences; by default as recorded, or as measured"
    )
    normalize: bool = _data(False, v.boolean, "give each clip zero mean and unit variance")
    min_sample_size: int | None = _data(None, _SAMPLES, "leave out shorter rows, in samples at --sample-rate")
    max_keep_size: int | None = _data(None, _SAMPLES, "leave out longer rows")
    max_sample_size: int | None = _data(None, _SAMPLES, "crop to at most this; 0 for no limit")
    pad_audio: bool = _data(False, v.boolean, "pad a batch to its longest clip, and not crop it to its shortest")
    enable_padding: bool = _data(False, v.boolean, "the same as --pad-audio")
    random_crop: bool = _data(True, v.boolean, "crop anywhere, and not from the start")
    store_labels: bool = _data(False, v.boolean, "hold the labels in memory")
    numpy_memmap_label: bool = _data(False, v.boolean, "map the .npy labels, and leave the text unread")
    load_random_data_shard: bool = _data(True, v.boolean, "take the shards in a shuffled order, each once a round")
    dynamic_crops: tuple[float, ...] = _data((), v.Series(v.number(0.1, 3600)), "crop lengths, in seconds")
    dynamic_crops_epoches: tuple[int, ...] = _data((), v.Series(v.integer(1)), "the epoch at which each starts")
    augmentation_effects: tuple[str, ...] | None = _data(None, v.Series(v.Choice(*EFFECTS)), "applied in this order")
    augmentation_probs: tuple[float, ...] | None = _data(
        None, v.Series(v.number(0, 1)), "the chance of each, for a clip"
    )
    inbatch_noise_augment_len_range: tuple[int, ...] | None = _data(
        None, v.Series(v.integer(1), 2), "samples in a span of another clip, or a muted one: from, and up to"
    )
    inbatch_noise_augment_number_range: tuple[int, ...] | None = _data(
        None, v.Series(v.integer(1, 1000), 2), "spans mixed into a clip: from, and up to"
    )
    inbatch_noise_augment_volume: float = _data(1.0, v.number(0, 100), "their gain")
    cqt_loss_bin_dataloader: int | None = _data(None, v.integer(-1, 1400), "bins of the CQT target; -1 for none")
    single_target: bool = _data(False, v.boolean, "predict the first of the labels alone")
    fine_tuning: bool = _data(False, v.boolean, "train a CTC head on the first dictionary's sequence labels")
    do_valid_set_test: bool = _data(False, v.boolean, "train on the valid set, as a quick test")


def sample_rate_of(settings: PretrainingSettings) -> int:
    return settings.sample_rate or (24000 if settings.pretrain_preset == "mert-95m" else 16000)
