"""The shards that stage 3 lays out, as later stages see them."""

import itertools
from pathlib import Path

import msgspec

from khumbu.counts import Amount
from khumbu.manifests import Cut, cut_at_speed, recording_at_speed
from khumbu.storage import packs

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
