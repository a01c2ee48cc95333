"""A split of a HuBERT folder as batches, with their effects. Only what a crop needs is read."""

import math
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from khumbu.arrays import Array, Floats
from khumbu.audio.files import BadAudio
from khumbu.errors import UserError
from khumbu.hubert_data.folder import SEQUENCE, HubertDir, read_description
from khumbu.hubert_data.labels import Labels, MappedLabels, StoredLabels, TextLabels, measured_rate, require_same_rows
from khumbu.hubert_data.tables import FIRST_ID, PAD, Table, read_dictionary
from khumbu.pretrain.cqt import cqt
from khumbu.pretrain.options import RECEPTIVE_FIELD, DataOptions

_NOISE_BELOW_DB = 10, 40


def augmented(clean: Floats, lengths: Array, options: DataOptions, rng: np.random.Generator) -> Floats:
    if not options.augmentation_effects:
        return clean
    audio = clean.copy()

    def within(low: int, high: int) -> int:
        return int(rng.integers(low, max(high, low + 1)))

    def somewhere(clip: Floats, length: int) -> Floats:
        return clip[rng.integers(len(clip) - length + 1) :][:length]

    for row, length in enumerate(lengths):
        clip = audio[row, :length]
        for effect, probability in zip(options.augmentation_effects, options.augmentation_probs, strict=True):
            if rng.random() >= probability:
                continue
            if effect == "polarity":
                clip *= -1
            elif effect == "mute":
                somewhere(clip, min(within(*options.inbatch_noise_augment_len_range), length // 2))[:] = 0
            elif effect == "gaussian_noise":
                level = np.sqrt(np.square(clip).mean()) * 10 ** (-rng.uniform(*_NOISE_BELOW_DB) / 20)
                clip += level * rng.standard_normal(length, np.float32)
            elif len(clean) > 1:
                for _ in range(within(*options.inbatch_noise_augment_number_range)):
                    other = (row + within(1, len(clean))) % len(clean)
                    span = min(within(*options.inbatch_noise_augment_len_range), length, lengths[other])
                    noise = somewhere(clean[other, : lengths[other]], span)
                    somewhere(clip, span)[:] += options.inbatch_noise_augment_volume * noise
    return audio


_RESAMPLING_MARGIN = 1024


class Crops(NamedTuple):
    audio: Floats  # [clips, samples], padded with 0
    lengths: Array
    starts: Array  # in their rows
    labels: list[Array]  # for each target, fairseq's ids [clips, labels], padded with its 1
    cqt: Floats | None  # [clips, frames, bins], of the audio before any effect


class Rows:
    """A split's lengths at the rate asked for, and the rows that the filters keep."""

    def __init__(self, options: DataOptions, split: str) -> None:
        self.options, folder = options, HubertDir(Path(options.data))
        self.table = table = Table(folder.table(split))
        self._rate = read_description(folder).sample_rate if options.audio_rate is None else options.audio_rate
        rates = self._rate or np.array([table.rate(row) for row in range(len(table))])
        self.sizes: Array = table.lengths * options.sample_rate // rates
        self.too_short = self.sizes < max(RECEPTIVE_FIELD, options.min_sample_size or 0)
        self.too_long = ~self.too_short & (self.sizes > (options.max_keep_size or math.inf))
        self.kept = np.flatnonzero(~self.too_short & ~self.too_long)

    def audio(self, row: int, first: int, count: int) -> Floats:
        """Mono, at the rate asked for. A clip that cannot be read is an error, and never swapped for another."""
        wanted, whole = self.options.sample_rate, self.options.normalize
        with self.table.open(row) as file:
            if (rate := file.samplerate) != (self._rate or rate):
                raise UserError(
                    f"{self.table.where(row)} is at {rate} Hz, and its folder was said to be at {self._rate}."
                )
            # Both rates have a sample at each multiple of the unit.
            unit, margin = wanted // math.gcd(wanted, rate), _RESAMPLING_MARGIN * (rate != wanted)
            start = 0 if whole or not file.seeks_exactly else max(0, first - margin) // unit * unit
            try:
                if start:
                    file.jump(start * rate // wanted)
                samples = file.mono(file.frames if whole else (first + count + margin - start) * rate // wanted)
            except BadAudio as fault:
                raise UserError(f"{self.table.where(row)}: {fault}.") from None
        if rate != wanted:
            samples = soxr.resample(samples, rate, wanted)
        if len(crop := samples[first - start :][:count]) < count:
            raise UserError(f"{self.table.where(row)}: the audio is truncated.")
        normalized: Floats = (crop - samples.mean()) / np.sqrt(samples.var() + 1e-5) if whole else crop
        return normalized


class HubertDataset(Rows):
    """Rows are numbered as in the tsv file; `kept` has those to train on."""

    def __init__(self, options: DataOptions, split: str) -> None:
        super().__init__(options, split)
        folder = HubertDir(Path(options.label_dir or options.data))
        recorded = read_description(folder).labels
        self.labels: list[Labels] = []
        self.label_rates: list[float] = []
        for name in options.targets:
            self.labels.append(labels := self._open(folder, split, name))
            stated = options.label_rate or (recorded[name].rate if name in recorded else None)
            self.label_rates.append(stated or measured_rate(name, labels, self.sizes / options.sample_rate))
        self.is_croppable = SEQUENCE not in self.label_rates
        hops = (options.sample_rate / Fraction(rate).limit_denominator(1000) for rate in self.label_rates if rate > 0)
        # Crops start where every label does. Where such places are rare, the nearest label has to do.
        step = math.lcm(*(hop.numerator for hop in hops))
        self.step = step if step <= options.sample_rate // 4 else 1

    def _open(self, folder: HubertDir, split: str, name: str) -> Labels:
        ids, is_mapped = read_dictionary(folder.dictionary(name)), self.options.numpy_memmap_label
        labels = (
            MappedLabels(folder.padded_labels(split, name), ids)
            if is_mapped
            else TextLabels(folder.labels(split, name), ids)
        )
        require_same_rows(labels, self.table)
        return StoredLabels(labels, FIRST_ID + len(ids)) if self.options.store_labels and not is_mapped else labels

    def crops(
        self,
        rows: Sequence[int] | Array,
        longest: int | None = None,
        rng: np.random.Generator | None = None,
        starts: Array | None = None,
    ) -> Crops:
        """Without `rng` there are no effects, and no random crops. Rows with sequence labels are never cropped."""
        options, sizes = self.options, self.sizes[rows]
        pads = options.pad_audio or options.enable_padding or not self.is_croppable
        size = int(min(sizes.max() if pads else sizes.min(), (self.is_croppable and longest) or math.inf))
        lengths = np.minimum(sizes, size)
        if starts is None:
            places = (sizes - lengths) // self.step + 1
            starts = rng.integers(places) * self.step if rng and options.random_crop else np.zeros_like(sizes)
        spans = list(zip(rows, starts.tolist(), lengths.tolist(), strict=True))
        audio = np.zeros((len(spans), size), np.float32)
        for clip, (row, first, count) in zip(audio, spans, strict=True):
            clip[:count] = self.audio(row, first, count)
        labels = [
            _padded([self._labels(source, rate, *span) for span in spans])
            for source, rate in zip(self.labels, self.label_rates, strict=True)
        ]
        bins = options.cqt_loss_bin_dataloader
        target = cqt(audio, options.sample_rate, bins) if bins > 0 else None
        return Crops(augmented(audio, lengths, options, rng) if rng else audio, lengths, starts, labels, target)

    def _labels(self, source: Labels, rate: float, row: int, first: int, count: int) -> Array:
        if rate == SEQUENCE:
            return source.read(row)
        start, length = (round(samples * rate / self.options.sample_rate) for samples in (first, count))
        return source.read(row, start, start + length)


def _padded(rows: list[Array]) -> Array:
    padded = np.full((len(rows), max(map(len, rows))), PAD, np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded
