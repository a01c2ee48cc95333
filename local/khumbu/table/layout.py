"""The shards that stage 3 lays out, and reading their cuts."""

import itertools
from pathlib import Path
from typing import TypeVar

import msgspec

from khumbu.counts import Amount
from khumbu.digests import digest
from khumbu.manifests import Cut, cut_at_speed, recording_at_speed, seconds_at_speed
from khumbu.storage import packs

T = TypeVar("T")

SPEEDS = (0.9, 1.1)
MIN_SECONDS = 0.025  # of a cut: one window of fbank, and of a teacher
TURNS = 1 + len(SPEEDS)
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
    stored_copies: packs.Extent | None = None  # with a context window, their spans do not follow from the originals'
    # For each task that has changed audio or spans here, the bits of its cuts and a digest of what it did.
    changes: list[tuple[str, str]] = []
    identities: packs.Extent | None = None  # of its recordings, in a pack of their own

    def audio(self, copies: bool, bits: int = -1) -> str:
        """A digest of what these cuts sound like, which stays as other cuts of the shard are changed."""
        changes = [what for own, what in self.changes if int(own, 16) & bits]
        return digest([self.selection(copies).audio, changes]) if changes else self.selection(copies).audio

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
    def of(cuts: list[Cut], are_chosen: list[bool], copies: list[list[float]]) -> "Chosen":
        """`copies` has the cuts' durations at each other speed."""
        kept = list(itertools.compress(cuts, are_chosen))
        originals = Amount(len(kept), sum(cut.duration for cut in kept))
        seconds = [each for speed in copies for each in itertools.compress(speed, are_chosen)]
        bits = int("0" + "".join("01"[each] for each in reversed(are_chosen)), 2)
        return Chosen(f"{bits:x}", originals, originals + Amount(len(seconds), sum(seconds)))


def among(cuts: list[T], bits: int) -> list[T]:
    return [cut for cut, bit in zip(cuts, reversed(f"{bits:b}"), strict=False) if bit == "1"]


class CutSource(msgspec.Struct, omit_defaults=True):
    """Where a task finds its cuts. Speed copies are made from the others, unless the pack has them."""

    pack: str  # relative to the work directory
    extent: packs.Extent
    copies: bool
    chosen: str | None = None  # the bits of `Chosen`, unless all are
    stored_copies: packs.Extent | None = None

    def all_originals(self, root: Path) -> list[Cut]:
        return packs.read(root / self.pack, self.extent, Cut)

    def all_stored_copies(self, root: Path) -> list[list[Cut]]:
        """For each speed."""
        cuts = packs.read(root / self.pack, self.stored_copies, Cut) if self.copies and self.stored_copies else []
        return [[cut for cut in cuts if cut.speed == factor] for factor in SPEEDS if cuts]

    def read(self, root: Path) -> list[Cut]:
        """In the order of stage 3's manifest before any shuffling: a recording's cuts at one speed after another."""
        originals = [] if self.chosen == "0" else self.all_originals(root)
        originals = among(originals, int(self.chosen, 16)) if self.chosen else originals
        if not self.copies:
            return originals
        stored = self.all_stored_copies(root)
        return with_copies(originals, [among(each, int(self.chosen, 16)) for each in stored] if self.chosen else stored)


def copies_durations(originals: list[Cut], stored: list[list[Cut]]) -> list[list[float]]:
    """For each speed."""
    if stored:
        return [[cut.duration for cut in speed] for speed in stored]
    return [[seconds_at_speed(cut.duration, cut.sampling_rate, factor) for cut in originals] for factor in SPEEDS]


def with_copies(originals: list[Cut], stored: list[list[Cut]]) -> list[Cut]:
    cuts, speeds = list[Cut](), list(map(iter, stored))
    for _, group in itertools.groupby(originals, key=lambda cut: cut.recording.id):
        cuts += (own := list(group))
        for copies in speeds:
            cuts += itertools.islice(copies, len(own))
        for factor in () if stored else SPEEDS:
            recording = recording_at_speed(own[0].recording, factor)
            cuts += (cut_at_speed(cut, recording, factor) for cut in own)
    return cuts
