"""Reading a manifest's cuts back: their stored arrays through lhotse, whatever the storage, and their audio."""

from contextlib import closing

import msgspec
import numpy as np
from msgspec.structs import replace

from khumbu.arrays import Array, Floats
from khumbu.audio.clips import clips
from khumbu.manifests import Cut, TemporalArray


def load_features(cut: Cut) -> Array:
    from lhotse import Features

    features: Array = Features.from_dict(msgspec.to_builtins(cut.features)).load()
    return features


def load_indexes(stored: TemporalArray) -> Array:
    from lhotse.features.io import get_reader

    indexes: Array = get_reader(stored.array.storage_type)(stored.array.storage_path).read(stored.array.storage_key)
    return indexes


def load_samples(cut: Cut, rate: int) -> Floats:
    """As the stages decode them. The cut may be one that a stage has resampled."""
    recording, transforms = cut.recording, cut.recording.transforms or []
    if transforms and transforms[-1].name == "Resample":
        own_rate = transforms[-1].kwargs["source_sampling_rate"]
        cut = replace(cut, recording=replace(recording, sampling_rate=own_rate, transforms=transforms[:-1]))
    with closing(clips([cut], rate)) as decoded:
        return np.concatenate(list(next(decoded).blocks))
