"""lhotse's Shar: a manifest of cuts, and a tar for their audio and for each kind of array."""

import io
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from lhotse.shar.writers.tar import TarWriter
from msgspec.structs import replace

from khumbu.arrays import Array
from khumbu.exports.contents import FBANK, Contents
from khumbu.exports.utterance import Frames, Utterance, fields_of
from khumbu.features.stage import SAMPLING_RATE
from khumbu.manifests import Cut, Features, Recording, Source, StoredArray, TemporalArray, num_frames, to_samples
from khumbu.storage import jsonl
from khumbu.storage.lilcom_format import compress

_IN_THE_SHAR: dict[str, Any] = {"storage_type": "shar", "storage_path": "", "storage_key": ""}
_FEATURES, _LILCOMS_STEP = "features", 2**-5


def write_shar(folder: Path, utterances: Iterable[Utterance], contents: Contents) -> None:
    # lhotse takes a cut's rate from its features, and wants their frames to be whole samples at that rate.
    has_features = not any(rate % 100 for rate in contents.rates)
    fields = {name: _FEATURES if name == FBANK and has_features else name for name in contents.arrays}
    with ExitStack() as stack:
        cuts = stack.enter_context(jsonl.Writer(folder / "cuts.jsonl.gz"))
        paths = {
            name: str(folder / f"{name}.tar") for name in (*(["recording"] if contents.rates else []), *fields.values())
        }
        tars = {name: stack.enter_context(_Tar(path)) for name, path in paths.items()}
        for utterance in utterances:
            cut = _by_itself(utterance)
            if contents.rates:
                tars["recording"].add(cut.id, "flac", utterance.audio, cut.recording)
            for name, field in fields.items():
                if not (frames := utterance.arrays.get(name)):
                    tars[field].add(cut.id, "nodata", b"", None)
                    continue
                array, stored = _features(cut, frames.array) if field == _FEATURES else (frames.array, _array(frames))
                tars[field].add(cut.id, *_encoded(array), stored)
                if isinstance(stored, Features):
                    cut.features = stored
                else:
                    cut.custom = (cut.custom or {}) | {field: stored}
            cuts.write(cut)


class _Tar(TarWriter):
    def __init__(self, path: str) -> None:
        super().__init__(path, shard_size=None)

    @property
    def sharding_enabled(self) -> bool:
        return False  # whatever the path holds

    def add(self, name: str, ending: str, data: bytes, manifest: object) -> None:
        self.write(f"{name}.{ending}", io.BytesIO(data))
        described = msgspec.json.encode(manifest) if manifest else b""
        self.write(f"{name}.{'json' if manifest else 'nometa'}", io.BytesIO(described), count=False)


def _by_itself(utterance: Utterance) -> Cut:
    """As the whole of a recording of its own."""
    cut, own = replace(utterance.cut, id=utterance.name), utterance.cut.supervisions[0]
    sources, length = (
        [Source(type="shar", channels=[0], source="")],
        {"num_samples": cut.num_samples, "duration": cut.duration},
    )
    recording = Recording(id=cut.id, sources=sources, sampling_rate=cut.sampling_rate, channel_ids=[0], **length)  # type: ignore[arg-type]
    alignment = {
        kind: [(symbol, round(at - cut.start, 6), *rest) for symbol, at, *rest in items]
        for kind, items in (own.alignment or {}).items()
    }
    spoken = {"normalized_text": own.spoken_text} if own.text else {}  # which SpeechSynthesisDataset reads
    own = replace(own, recording_id=cut.id, custom=fields_of(own.custom) | spoken or None, alignment=alignment or None)
    custom = fields_of(cut.custom) | ({"speed": cut.speed} if cut.speed != 1 else {})
    custom |= {"tokens": utterance.phonemes} if utterance.phonemes else {}
    return replace(cut, start=0.0, supervisions=[own], recording=recording, features=None, custom=custom or None)


def _features(cut: Cut, frames: Array) -> tuple[Array, Features]:
    """At another rate than theirs, lhotse may count one frame more or fewer."""
    rate = SAMPLING_RATE if cut.sampling_rate % 100 else cut.sampling_rate
    count = num_frames(to_samples(cut.duration, rate), rate // 100)
    frames = frames[np.arange(count).clip(max=len(frames) - 1)]
    shape = {"num_frames": count, "num_features": frames.shape[1], "frame_shift": 0.01, "sampling_rate": rate}
    span = {"start": 0.0, "duration": cut.duration, "recording_id": cut.id, "channels": 0}
    return frames, msgspec.convert({"type": "kaldi-fbank"} | shape | span | _IN_THE_SHAR, Features)


def _array(frames: Frames) -> StoredArray | TemporalArray:
    array = StoredArray(shape=frames.array.shape, **_IN_THE_SHAR)
    return (
        TemporalArray(array=array, temporal_dim=0, frame_shift=frames.frame_shift, start=0.0)
        if frames.frame_shift
        else array
    )


def _encoded(array: Array) -> tuple[str, bytes]:
    """With lilcom only where that changes no value."""
    if (
        array.dtype == np.float32
        and array.ndim == 2
        and np.abs(array).max(initial=0) < 100
        and (np.rint(array / _LILCOMS_STEP) * _LILCOMS_STEP == array).all()
    ):
        return "llc", compress(array)
    np.save(encoded := io.BytesIO(), array)
    return "npy", encoded.getvalue()
