"""What is to be listened to for speakers: long recordings or clips, in stretches that workers take."""

import os
from collections.abc import Iterator

import msgspec

from khumbu.corpora.steps.listing import Part
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.manifests import Cut, Recording, mono_recording
from khumbu.storage import jsonl, packs
from khumbu.timed_text.cues import Cue

STRETCH_SECONDS, CONTEXT_SECONDS = 300, 5
_SECONDS_A_GROUP, _ITEMS_A_GROUP = 3600, 2000


class Item(msgspec.Struct):
    """A usable segment of the corpus."""

    id: str
    identity: str  # of its recording's samples
    recording: Recording
    start: float
    seconds: float
    speaker: str | None
    turns: list[Cue] | None
    stretches: list[tuple[int, float]]  # their starts and ends in it; none if it need not be listened to

    @property
    def key(self) -> str:
        """It outlasts a new name."""
        return digest([self.identity, self.start, self.seconds])

    def cut(self, name: str, start: float, end: float) -> Cut:
        """As much of that span as it has."""
        start, end = max(0, start), min(self.seconds, end)
        span = {"start": self.start + start, "duration": end - start}
        return Cut(id=name, **span, channel=0, supervisions=[], recording=self.recording)  # type: ignore[arg-type]


class Stretch(msgspec.Struct):
    cut: Cut  # with its context
    start: int  # in its item
    end: float


class Group(msgspec.Struct, array_like=True):
    """Some items, and the shards of their stretches, each with its name, extent, digest and seconds."""

    name: str
    extent: packs.Extent
    contents: str
    shards: list[tuple[str, packs.Extent, str, float]]


def stretches_of(item: Item) -> list[Stretch]:
    return [
        Stretch(item.cut(f"{item.key}/{start}", start - CONTEXT_SECONDS, end + CONTEXT_SECONDS), start, end)
        for start, end in item.stretches
    ]


def spans_of(seconds: float) -> list[tuple[int, float]]:
    starts = [number * STRETCH_SECONDS for number in range(max(1, round(seconds / STRETCH_SECONDS)))]
    return list(zip(starts, [*starts[1:], seconds], strict=True))


def survey_items(job: Job) -> None:
    def weight(item: Item) -> float:
        return max(item.seconds / _SECONDS_A_GROUP, 1 / _ITEMS_A_GROUP)

    job.facts["groups"] = []
    with job.output(job.path("pack")).open("wb") as pack:
        for name, items in into_shards(_items(job), lambda item: item.id, weight, 1):
            stretches = {each.cut.id: each for item in items for each in stretches_of(item)}.values()
            shards = [
                (
                    f"{name[:6]}{own_name}",
                    packs.append(pack, jsonl.encode_all(own)),
                    digest([each.cut.id for each in own]),
                    sum(each.cut.duration for each in own),
                )
                for own_name, own in into_shards(
                    stretches, lambda s: s.cut.id, lambda s: s.end - s.start, STRETCH_SECONDS
                )
            ]
            contents = digest([(item.key, item.speaker, item.turns, item.stretches) for item in items])
            job.facts["groups"].append(Group(name, packs.append(pack, jsonl.encode_all(items)), contents, shards))


def _items(job: Job) -> Iterator[Item]:
    from khumbu.corpora.steps.checking import checked_entries
    from khumbu.corpora.steps.voices import usable_segments

    part = job.param("part", Part)
    for entry, audio in checked_entries(job.work.root, part.listing, part.shards):
        path = (
            job.work.root / audio.converted
            if audio.converted
            else os.path.join(job.param("folder", str), entry.path or "")
        )
        for each in usable_segments(entry, audio):
            recording = mono_recording(entry.id, str(path), audio.sampling_rate, audio.num_samples)
            seconds = min(recording.duration, each.end or recording.duration) - each.start
            is_heard = job.settings["listens"] and not each.turns and min(seconds, each.start + 1) > 0.1
            stretches = spans_of(seconds) if is_heard and each.start >= 0 else []
            yield Item(each.id, audio.identity, recording, each.start, seconds, each.speaker, each.turns, stretches)
