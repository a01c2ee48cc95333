"""The shards that stage 3 lays out, as later stages see them."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import msgspec

from khumbu.engine.counts import Amount
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.manifests import Cut, Recording, cut_at_speed, recording_at_speed
from khumbu.paths import WorkDir
from khumbu.storage import jsonl, packs

SPEEDS = (0.9, 1.1)
SEVERAL = "several: "


class Selection(msgspec.Struct, array_like=True, gc=False):
    """Some of a shard's cuts. Each digest covers only what one kind of work depends on."""

    utterances: int
    seconds: float
    audio: str

    @property
    def amount(self) -> Amount:
        return Amount(self.utterances, self.seconds)


class CutShard(msgspec.Struct, array_like=True, gc=False):
    name: str
    extent: packs.Extent
    everything: Selection
    originals: Selection  # without the speed copies
    text: str  # a digest of the originals' ids and texts
    language: str = ""  # that they all name; where they differ, SEVERAL and a digest of whose is which

    def selection(self, copies: bool) -> Selection:
        return self.everything if copies else self.originals


class CutSource(msgspec.Struct):
    """Where a task finds its cuts. The pack has no speed copies; they are made from the others."""

    pack: str  # relative to the work directory
    extent: packs.Extent
    copies: bool

    def read(self, root: Path) -> list[Cut]:
        """In the order of stage 3's manifest before any shuffling: a recording's cuts at one speed after another."""
        originals = packs.read(root / self.pack, self.extent, Cut)
        if not self.copies:
            return originals
        cuts: list[Cut] = []
        for _, group in itertools.groupby(originals, key=lambda cut: cut.recording.id):
            cuts += (own := list(group))
            for factor in SPEEDS:
                recording = recording_at_speed(own[0].recording, factor)
                cuts += (cut_at_speed(cut, recording, factor) for cut in own)
        return cuts


def identified_recordings(work: WorkDir, set_name: str) -> Iterator[tuple[Recording, str]]:
    """Each with the identity of its audio, from stage 1."""
    recordings = jsonl.read(work.recordings(set_name), Recording)
    return zip(recordings, jsonl.read(work.audio_identities(set_name), str), strict=True)


def cuts_of(job: Job) -> list[Cut]:
    return job.param("cuts", CutSource).read(job.work.root)


class ShardedSet:
    """A set's cuts as stage 3 last wrote them, with or without the speed copies."""

    def __init__(self, stage: Stage, name: str, copies: bool, made_by: str = "cuts") -> None:
        stamp = stage.stamps.get(made_by, stage.key(name))
        self.name, self.copies = name, copies and stamp.settings["perturb_speed"]
        self._pack = stage.work.relative(stage.work.packed_cuts(name, made_by))
        self.digest = stamp.outputs[self._pack].checksum + " and copies" * self.copies
        self.shards = msgspec.convert(stamp.facts["shards"], list[CutShard])

    @property
    def amount(self) -> Amount:
        return sum((shard.selection(self.copies).amount for shard in self.shards), Amount())

    def source(self, shard: CutShard) -> CutSource:
        return CutSource(self._pack, shard.extent, self.copies)

    @property
    def sources(self) -> list[CutSource]:
        return [self.source(shard) for shard in self.shards]
