"""How the data is loaded, by the names of fairseq's and MERT's options. Light enough for planning."""

import bisect
import itertools

import msgspec

from khumbu.digests import rank
from khumbu.errors import UserError, did_you_mean
from khumbu.hubert_data.folder import SEQUENCE, HubertDir

EFFECTS = ("inbatch_noise_augment", "mute", "gaussian_noise", "polarity")
HOP, RECEPTIVE_FIELD = 320, 400  # of the model's convolutions, in samples at any rate
CQT_LOWEST_HZ, CQT_OCTAVES = 32.7, 7


class DataOptions(msgspec.Struct, frozen=True, kw_only=True):
    """Sizes are in samples at `sample_rate`. A range leaves out its upper end."""

    data: str
    labels: tuple[str, ...]
    label_dir: str | None = None
    label_rate: float | None = None
    sample_rate: int = 16000
    audio_rate: int | None = None  # of all the files, or 0 to ask each; by default as export.json says
    normalize: bool = False
    min_sample_size: int | None = None
    max_keep_size: int | None = None
    max_sample_size: int | None = None
    pad_audio: bool = False
    enable_padding: bool = False
    random_crop: bool = True
    store_labels: bool = False
    numpy_memmap_label: bool = False
    sharding_data: int = -1
    load_random_data_shard: bool = True
    dynamic_crops: tuple[float, ...] = ()
    dynamic_crops_epoches: tuple[int, ...] = ()
    augmentation_effects: tuple[str, ...] = ()
    augmentation_probs: tuple[float, ...] = ()
    inbatch_noise_augment_len_range: tuple[int, int] = (8000, 24000)
    inbatch_noise_augment_number_range: tuple[int, int] = (1, 3)
    inbatch_noise_augment_volume: float = 1.0
    cqt_loss_bin_dataloader: int = -1
    single_target: bool = False
    fine_tuning: bool = False
    do_valid_set_test: bool = False

    def __post_init__(self) -> None:
        epochs, bins = self.dynamic_crops_epoches, self.cqt_loss_bin_dataloader
        if len(epochs) != len(self.dynamic_crops):
            raise UserError("--dynamic-crops-epoches needs an epoch for each of --dynamic-crops.")
        if epochs and (epochs[0] != 1 or any(a >= b for a, b in itertools.pairwise(epochs))):
            raise UserError("--dynamic-crops-epoches must start at 1, and rise.")
        for effect in set(self.augmentation_effects) - set(EFFECTS):
            raise UserError(f"there is no effect {effect!r}.{did_you_mean(effect, EFFECTS)}")
        if len(self.augmentation_probs) != len(self.augmentation_effects):
            raise UserError("--augmentation-probs needs a probability for each of --augmentation-effects.")
        for kind in ("len", "number"):
            if sorted(pair := getattr(self, f"inbatch_noise_augment_{kind}_range")) != list(pair):
                raise UserError(f"--inbatch-noise-augment-{kind}-range must give its lower end first.")
        if self.label_rate is not None and self.label_rate <= 0 and self.label_rate != SEQUENCE:
            raise UserError("--label-rate must be above 0, or -1 for sequences.")
        if 0 < (self.max_sample_size or 0) < RECEPTIVE_FIELD:
            raise UserError(f"--max-sample-size counts samples, and a frame takes {RECEPTIVE_FIELD}.")
        if 0 < bins < CQT_OCTAVES or (bins > 0 and self._highest_bin >= self.sample_rate / 2):
            raise UserError(
                f"--cqt-loss-bin-dataloader {bins}: give a multiple of {CQT_OCTAVES}, and a --sample-rate over 8400."
            )

    @property
    def _highest_bin(self) -> float:
        bins = self.cqt_loss_bin_dataloader
        return float(CQT_LOWEST_HZ * 2 ** ((bins - 1) / (bins // CQT_OCTAVES)))

    @property
    def targets(self) -> tuple[str, ...]:
        return self.labels[:1] if self.single_target or self.fine_tuning else self.labels

    @property
    def training_splits(self) -> list[str]:
        if self.do_valid_set_test:
            return ["valid"]
        count = self.sharding_data
        return [HubertDir.shard(number, count) for number in range(count)] if count > 1 else ["train"]

    def split_at(self, epoch: int, seed: int = 0) -> str:
        """Epochs count from 1. Every shard is seen once before any is seen again."""
        splits = self.training_splits
        rounds, place = divmod(epoch - 1, len(splits))
        if self.load_random_data_shard:
            splits.sort(key=lambda split: rank(f"{rounds} {split}", seed))
        return splits[place]

    def crop_at(self, epoch: int) -> int | None:
        if not self.dynamic_crops:
            return self.max_sample_size or None
        return round(self.dynamic_crops[bisect.bisect_right(self.dynamic_crops_epoches, epoch) - 1] * self.sample_rate)
