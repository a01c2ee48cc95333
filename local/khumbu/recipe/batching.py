"""`khumbu.batches`: a PyTorch loader over a set."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import lhotse
import numpy as np
import torch
from lhotse.array import Array, TemporalArray
from lhotse.dataset import DynamicBucketingSampler, DynamicCutSampler
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from khumbu.engine.run import Run
from khumbu.errors import UserError, nearest
from khumbu.exports.contents import FBANK, PHONEMES
from khumbu.recipe.loading import ShardedCuts, open_work_dir, sets_named, sharded_cuts
from khumbu.tokens.symbols import PHONEME_TABLE

_AUDIO, _OF_THE_SUPERVISION = "audio", ("text", "speaker", "language", "gender")
_CUTS_LOOKED_AT, _CUTS_A_BUCKET, _MOST_BUCKETS = 3000, 100, 30


def _fields_of(cut: lhotse.MonoCut) -> set[str]:
    stated = (name for name in _OF_THE_SUPERVISION if getattr(cut.supervisions[0], name) is not None)
    return {_AUDIO, *stated, *(cut.custom or ()), *([FBANK] if cut.has_features else ())}


def _has(cut: lhotse.MonoCut, fields: Sequence[str]) -> bool:
    return _fields_of(cut).issuperset(fields)


class _Collation(Dataset[dict[str, Any]]):
    def __init__(self, fields: Sequence[str], phoneme_ids: dict[str, int], rate: int | None) -> None:
        self._fields, self._phoneme_ids, self._rate = fields, phoneme_ids, rate

    def __getitem__(self, cuts: lhotse.CutSet) -> dict[str, Any]:
        batch: dict[str, Any] = {"ids": [cut.id for cut in cuts]}
        for name in self._fields:
            values = [self._value(cut, name) for cut in cuts]
            if isinstance(values[0], np.ndarray):
                tensors = [
                    torch.from_numpy(each.astype(np.int64) if each.dtype.kind in "iu" else each) for each in values
                ]
                batch[name] = pad_sequence(tensors, batch_first=True)
                batch[f"{name}_lens"] = torch.tensor(list(map(len, tensors)))
            else:
                batch[name] = torch.tensor(values) if all(isinstance(each, int | float) for each in values) else values
        return batch

    def _value(self, cut: lhotse.MonoCut, name: str) -> Any:
        if name == _AUDIO:
            return (cut if cut.sampling_rate == self._rate else cut.resample(self._rate)).load_audio()[0]
        if name == FBANK:
            return cut.load_features()
        if name == PHONEMES:
            return np.array([self._phoneme_ids[each] for each in cut.custom[name]])
        if name in _OF_THE_SUPERVISION:
            return getattr(cut.supervisions[0], name)
        # The whole array, since by the cut's duration lhotse may leave out a codec's last frame.
        return value.load() if isinstance(value := cut.custom[name], Array | TemporalArray) else value


class Batches(DataLoader[dict[str, Any]]):
    """Each pass has another order. To resume training, set `epoch` to the number of passes that were made."""

    cuts: ShardedCuts
    epoch, is_shuffled = 0, False

    def __iter__(self) -> Iterator[dict[str, Any]]:  # type: ignore[override]
        self.sampler.set_epoch(self.epoch)  # type: ignore[attr-defined]
        self.cuts.shuffle_seed = f"{self.cuts.seed} {self.epoch}" if self.is_shuffled else ""
        self.epoch += 1
        return super().__iter__()


def _phoneme_ids(run: Run) -> dict[str, int]:
    return {symbol: number for number, symbol in enumerate(run.stamps.get("tokens", PHONEME_TABLE).facts["symbols"])}


def batches(
    work_dir: str | Path,
    set_name: str = "train",
    fields: Sequence[str] = (FBANK, "text"),
    max_duration: float = 60,
    shuffle: bool | None = None,
    sample_rate: int = 16000,
    **loader_options: Any,
) -> Batches:
    """Each batch is a dict. An array comes padded with zeros, beside its lengths, as `codes` and `codes_lens`.

    Training sets are shuffled unless `shuffle` says otherwise. `sample_rate` is that of the field `audio`.
    Other options, such as `num_workers`, go to PyTorch's DataLoader.
    """
    sets = sets_named(run := open_work_dir(work_dir), set_name)
    sharded, fields = sharded_cuts(run, set_name), [fields] if isinstance(fields, str) else list(fields)
    first = list(itertools.islice(sharded, _CUTS_LOOKED_AT))
    known = sorted(set[str]().union(*map(_fields_of, first)))
    for name in (name for name in fields if name not in known):
        hint = f" Did you mean {near}?" if (near := nearest(name, known)) else ""
        raise UserError(f"{set_name} in {work_dir} has no {name}; it has {', '.join(known)}.{hint}")
    if lacking := [cut for cut in first if not _has(cut, fields)]:
        names = " or ".join(sorted(set(fields) - _fields_of(lacking[0])))
        warnings.warn(f"cuts without {names}, such as {lacking[0].id}, are in no batch", stacklevel=2)

    cuts = lhotse.CutSet(sharded).filter(partial(_has, fields=fields))
    shuffle = sets[0] in run.settings.train_sets if shuffle is None else shuffle
    options = {"max_duration": max_duration, "shuffle": shuffle, "seed": run.settings.seed}
    buckets = min(_MOST_BUCKETS, (len(first) - len(lacking)) // _CUTS_A_BUCKET) if shuffle else 0
    sampler = (
        DynamicBucketingSampler(cuts, num_buckets=buckets, **options)
        if buckets > 1
        else DynamicCutSampler(cuts, **options)
    )
    collation = _Collation(fields, _phoneme_ids(run) if PHONEMES in fields else {}, sample_rate)
    loader = Batches(collation, batch_size=None, sampler=sampler, **loader_options)
    loader.cuts, loader.is_shuffled = sharded, shuffle
    return loader
