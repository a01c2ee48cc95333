"""lhotse's manifests as plain records, and its arithmetic on them, in whole samples.

Writing the JSON from these is many times faster than building lhotse's objects, and needs no torch.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

AlignmentItem = tuple[str, float, float, float | None]  # symbol, start, duration, score
Alignment = dict[str, list[AlignmentItem]]
SILENT = "the audio is digital silence, though it has a text"
GIVEN = "given"  # the text_source of a text that people wrote
_LIKE_A_COPY = re.compile(r"_sp(0\.9|1\.1)(_orig)*$")


class _Record(msgspec.Struct, omit_defaults=True, kw_only=True, gc=False):
    pass


class Source(_Record, kw_only=True):
    type: str
    channels: list[int]
    source: str


class Transform(_Record, kw_only=True):
    name: str
    kwargs: dict[str, Any]


class Recording(_Record, kw_only=True):
    id: str
    sources: list[Source]
    sampling_rate: int
    num_samples: int
    duration: float
    channel_ids: list[int]
    transforms: list[Transform] | None = None


class Supervision(_Record):
    id: str
    recording_id: str
    start: float
    duration: float
    channel: int
    text: str | None = None
    language: str | None = None
    speaker: str | None = None
    gender: str | None = None
    custom: dict[str, Any] | None = None
    alignment: Alignment | None = None

    @property
    def is_model_labelled(self) -> bool:
        return bool(self.custom and self.custom.get("text_source", GIVEN) != GIVEN)

    @property
    def spoken_text(self) -> str | None:
        """With numbers and abbreviations spelt out, where the corpus has that form too."""
        spoken = self.custom.get("normalized_text") if self.custom else None
        return spoken if spoken and isinstance(spoken, str) else self.text


class Features(_Record, kw_only=True):
    type: str
    num_frames: int
    num_features: int
    frame_shift: float
    sampling_rate: int
    start: float
    duration: float
    storage_type: str
    storage_path: str
    storage_key: str
    recording_id: str
    channels: int

    def are_of(self, cut: "Cut") -> bool:
        """And not of a longer stretch that the cut was taken from."""
        return abs(self.duration - cut.duration) < self.frame_shift


class StoredArray(_Record, kw_only=True):
    storage_type: str
    storage_path: str
    storage_key: str
    shape: tuple[int, ...]


class TemporalArray(_Record, kw_only=True):
    array: StoredArray
    temporal_dim: int
    frame_shift: float
    start: float

    @property
    def num_features(self) -> int:
        return self.array.shape[1]


class Cut(_Record, kw_only=True, tag="MonoCut"):
    id: str
    start: float
    duration: float
    channel: int
    supervisions: list[Supervision]
    features: Features | None = None
    recording: Recording
    custom: dict[str, Any] | None = None

    @property
    def sampling_rate(self) -> int:
        return self.recording.sampling_rate

    @property
    def num_samples(self) -> int:
        return to_samples(self.duration, self.recording.sampling_rate)

    @property
    def speed(self) -> float:
        return math.prod(t.kwargs["factor"] for t in self.recording.transforms or () if t.name == "Speed")

    @property
    def original_id(self) -> str:
        """Of the cut that this is a speed copy of, or else its own."""
        return self.id.removesuffix(f"_sp{self.speed}") if self.speed != 1 else self.id

    @property
    def language(self) -> str | None:
        return self.supervisions[0].language if self.supervisions else None

    @property
    def text(self) -> str | None:
        return self.supervisions[0].text if self.supervisions else None


def to_samples(seconds: float, sampling_rate: int) -> int:
    """Halves round up, as in lhotse; the small term keeps float error from deciding."""
    return math.floor(seconds * sampling_rate + 0.5 + 5e-9)


def num_frames(num_samples: int, hop: int) -> int:
    """The only frame count that lhotse accepts for features."""
    return (num_samples + hop // 2) // hop


def mono_recording(name: str, path: str, sampling_rate: int, num_samples: int) -> Recording:
    return Recording(
        id=name,
        sources=[Source(type="file", channels=[0], source=path)],
        sampling_rate=sampling_rate,
        num_samples=num_samples,
        duration=num_samples / sampling_rate,
        channel_ids=[0],
    )


def apart_from_copies(name: str) -> str:
    """An id that no speed copy has, and that no other id is given."""
    return f"{name}_orig" if "_sp" in name and _LIKE_A_COPY.search(name) else name


def samples_at_speed(samples: Any, factor: float, floor: Callable[[Any], Any] = math.floor) -> Any:
    """For one count, or with numpy's `floor` for an array of them."""
    return floor(samples / factor + 0.5 + (5e-9 if factor >= 1 else -5e-9))


def recording_at_speed(recording: Recording, factor: float) -> Recording:
    samples = samples_at_speed(recording.num_samples, factor)
    return replace(
        recording,
        id=f"{recording.id}_sp{factor}",
        num_samples=samples,
        duration=samples / recording.sampling_rate,
        transforms=[*(recording.transforms or ()), Transform(name="Speed", kwargs={"factor": factor})],
    )


def seconds_at_speed(seconds: float, rate: int, factor: float) -> float:
    samples: int = samples_at_speed(to_samples(seconds, rate), factor)
    return samples / rate


def alignment_at_speed(alignment: Alignment, rate: int, factor: float) -> Alignment:
    return {
        kind: [
            (symbol, seconds_at_speed(start, rate, factor), seconds_at_speed(duration, rate, factor), score)
            for symbol, start, duration, score in items
        ]
        for kind, items in alignment.items()
    }


def cut_at_speed(cut: Cut, recording: Recording, factor: float) -> Cut:
    """`recording` is the cut's own at that speed."""
    rate, suffix = recording.sampling_rate, f"_sp{factor}"
    start, duration = seconds_at_speed(cut.start, rate, factor), seconds_at_speed(cut.duration, rate, factor)
    supervisions = [
        replace(
            each,
            id=each.id + suffix,
            recording_id=recording.id,
            start=each.start and seconds_at_speed(each.start, rate, factor),
            duration=duration if each.duration == cut.duration else seconds_at_speed(each.duration, rate, factor),
            alignment=each.alignment and alignment_at_speed(each.alignment, rate, factor),
        )
        for each in cut.supervisions
    ]
    return replace(
        cut, id=cut.id + suffix, start=start, duration=duration, supervisions=supervisions, recording=recording
    )


def resampled(cut: Cut, rate: int) -> Cut:
    """The cut at another rate, on that rate's samples, so that no reader can round it another way."""
    old = cut.recording
    if old.sampling_rate == rate:
        return cut
    total = to_samples(old.duration, rate)
    change = Transform(
        name="Resample", kwargs={"source_sampling_rate": old.sampling_rate, "target_sampling_rate": rate}
    )
    recording = replace(
        old, sampling_rate=rate, num_samples=total, duration=total / rate, transforms=[*(old.transforms or ()), change]
    )
    first = to_samples(cut.start, rate)
    duration = min(to_samples(cut.duration, rate), total - first) / rate
    supervisions = [
        replace(each, duration=duration - each.start) if each.start + each.duration > duration - 1 / rate else each
        for each in cut.supervisions
    ]
    return replace(cut, start=first / rate, duration=duration, supervisions=supervisions, recording=recording)


def without_context(cut: Cut) -> Cut:
    """Words in a context window are not in the transcript."""
    return replace(cut, start=cut.start + cut.supervisions[0].start, duration=cut.supervisions[0].duration)


def as_written(supervision: Supervision) -> Supervision:
    """With the text as people wrote it, before stage 2's rules."""
    return replace(supervision, text=(supervision.custom or {}).get("original_text", supervision.text))
