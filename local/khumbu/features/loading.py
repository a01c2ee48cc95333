"""Reading a manifest's cuts back: their stored arrays through lhotse, whatever the storage, and their audio."""

import math
from contextlib import closing

import msgspec
import numpy as np
from msgspec.structs import replace

from khumbu.arrays import Array, Floats
from khumbu.audio.clips import clips
from khumbu.manifests import Cut, TemporalArray

_MOST_OPEN_ARCHIVES = 128
_opened: set[str] = set()


def _note_opening(path: str) -> None:
    """lhotse keeps every archive open, and a large corpus has more than a process may."""
    if path not in _opened and len(_opened) >= _MOST_OPEN_ARCHIVES:
        from lhotse.features.io import close_cached_file_handles

        close_cached_file_handles()
        _opened.clear()
    _opened.add(path)


def load_features(cut: Cut) -> Array:
    from lhotse import Features

    assert cut.features
    _note_opening(cut.features.storage_path)
    # Those from elsewhere may be a whole recording's.
    span = {} if cut.features.are_of(cut) else {"start": cut.start, "duration": cut.duration}
    features: Array = Features.from_dict(msgspec.to_builtins(cut.features)).load(**span)
    return features


def supervised_frames(frames: Array, cut: Cut, frame_shift: float) -> Array:
    """Without those of any context around the supervision."""
    for own in cut.supervisions[:1]:
        return frames[round(own.start / frame_shift) :][: math.ceil(own.duration / frame_shift)]
    return frames


def load_indexes(stored: TemporalArray) -> Array:
    from lhotse.features.io import get_reader

    _note_opening(stored.array.storage_path)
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
