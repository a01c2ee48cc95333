"""The shards that stage 3 lays out, as later stages see them."""

import itertools
from pathlib import Path

import msgspec

from khumbu.counts import Amount
from khumbu.manifests import Cut, cut_at_speed, recording_at_speed, seconds_at_speed
from khumbu.storage import packs

SPEEDS = (0.9, 1.1)
SEVERAL = "several: "
CHOSEN = "chosen"  # a fact: by their names, the shards of which not all cuts are selected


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

    @property
    def all_bits(self) -> int:
        return (1 << self.originals.utterances) - 1

    def in_any_layer(self, layered: int) -> int:
        """Of bits that have a row for each of several results."""
        bits = 0
        while layered:
            bits, layered = bits | layered & self.all_bits, layered >> self.originals.utterances
        return bits


class Chosen(msgspec.Struct, array_like=True, gc=False):
    """Those of a shard's cuts that are selected. The shard itself stays as it is, and so do its results."""

    bits: str  # hexadecimal, with the first cut's lowest
    originals: Amount
    everything: Amount

    @staticmethod
    def of(cuts: list[Cut], are_chosen: list[bool], copies: bool) -> "Chosen":
        kept = list(itertools.compress(cuts, are_chosen))
        originals = Amount(len(kept), sum(cut.duration for cut in kept))
        seconds = [seconds_at_speed(cut.duration, cut.sampling_rate, f) for f in SPEEDS * copies for cut in kept]
        bits = int("0" + "".join("01"[each] for each in reversed(are_chosen)), 2)
        return Chosen(f"{bits:x}", originals, originals + Amount(len(seconds), sum(seconds)))


def among(cuts: list[Cut], bits: int) -> list[Cut]:
    return [cut for cut, bit in zip(cuts, reversed(f"{bits:b}"), strict=False) if bit == "1"]


class CutSource(msgspec.Struct, omit_defaults=True):
    """Where a task finds its cuts. The pack has no speed copies; they are made from the others."""

    pack: str  # relative to the work directory
    extent: packs.Extent
    copies: bool
    chosen: str | None = None  # the bits of `Chosen`, unless all are

    def all_originals(self, root: Path) -> list[Cut]:
        return packs.read(root / self.pack, self.extent, Cut)

    def read(self, root: Path) -> list[Cut]:
        """In the order of stage 3's manifest before any shuffling: a recording's cuts at one speed after another."""
        originals = [] if self.chosen == "0" else self.all_originals(root)
        originals = among(originals, int(self.chosen, 16)) if self.chosen else originals
        if not self.copies:
            return originals
        cuts: list[Cut] = []
        for _, group in itertools.groupby(originals, key=lambda cut: cut.recording.id):
            cuts += (own := list(group))
            for factor in SPEEDS:
                recording = recording_at_speed(own[0].recording, factor)
                cuts += (cut_at_speed(cut, recording, factor) for cut in own)
        return cuts
