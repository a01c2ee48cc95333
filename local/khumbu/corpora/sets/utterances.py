"""A corpus's utterances as columns of numbers, on disk: all that decides their sets."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from khumbu.arrays import Array
from khumbu.corpora.checked import Checked
from khumbu.corpora.listed import Listed
from khumbu.corpora.sets import copies
from khumbu.digests import rank
from khumbu.storage.disk_table import DiskTable

UNPLACED = -1
# What is remembered of each. Keys are digests, and 0 is no key.
UTTERANCE = np.dtype(
    [
        *((name, "<u8") for name in ("id", "audio", "recording", "stem", "group")),
        ("is_altered", "?"),
        ("set", "<i2"),
        ("since", "<u4"),  # the number of the division that first placed it
    ]
)
_PLACE = np.dtype([("recording", "<i4"), ("speaker", "<u8"), ("text", "<u8"), ("is_usable", "?")])
_RECORDING = np.dtype([("id", "<u8"), ("samples", "<u8"), ("file", "<u8")])
# How Kaldi, lhotse and their like name the copies that they alter.
_ALTERATIONS = re.compile(
    r"^((sp|tp)[0-9.]+-|rev[0-9]*-)+|([-_.]((sp|tp|vp|speed|pitch)-?[0-9.]+|rvb|reverb|noise|music|babble|aug[0-9]*))+$"
)
_NO_SPEAKER = (None, "", "N/A")
_PART_OF_A_NAME = re.compile(r"[^\W\d_]*\d+|[^\W\d_]+")


class Utterances:
    """A row for each segment, in the order of the listings. `entries` may be called more than once."""

    def __init__(self, entries: Callable[[], Iterable[tuple[Listed, Checked]]], seed: int) -> None:
        tables = list(map(DiskTable, (UTTERANCE, copies.PRINT, _PLACE, _RECORDING, copies.PRINT)))
        for number, (entry, audio) in enumerate(entries()):
            for table, records in zip(tables, _columns(entry, audio, number, seed), strict=True):
                table.append(records)
        self.rows, self.prints, self.places, self.recordings, self._recording_prints = tables
        self.is_usable, self._entries = self.places["is_usable"], entries
        self.is_grouped_by_texts = False

    def group(self, seed: int, by_utterance: bool) -> str:
        """Put together what must stay on one side, and give the name of such a group."""
        usable, speakers = self.is_usable, self.places["speaker"]
        keys, unit = self.recordings["id"][self.places["recording"]], "recordings"
        has_speakers = not by_utterance and len(np.unique(speakers[usable & (speakers != 0)])) > 1
        if not by_utterance and not (has_speakers and speakers[usable].all()):
            for kind, find in (("name prefixes", self._by_prefix), ("folders", self._by_folder)):
                if (own := find(seed))[usable].any():
                    keys, unit = np.where(own, own, keys), kind
        if has_speakers:
            keys, unit = np.where(speakers, speakers, keys), "speakers"
        self.rows["group"] = np.where(usable, keys, 0)
        return unit

    def _named(self, name_of: Callable[[Listed], str]) -> tuple[list[str], Array]:
        """The different names that the recordings have, and the number of each row's."""
        names: dict[str, int] = {}
        numbers = np.fromiter((names.setdefault(name_of(entry), len(names)) for entry, _ in self._entries()), np.int32)
        return list(names), numbers[self.places["recording"]]

    def _by_folder(self, seed: int) -> Array:
        return self._by_home(*self._named(lambda entry: os.path.dirname(entry.path or "")), seed)

    def _by_prefix(self, seed: int) -> Array:
        """As of p211_001.wav. A prefix whose files all say the same, like the 7 of 7_anna_1.wav, is passed over."""
        names, of_rows = self._named(_prefix)
        keys = self._by_home(names, of_rows, seed)
        own, texts = keys[have := self.is_usable & (keys != 0) & (self.places["text"] != 0)], self.places["text"][have]
        prefixes, self.is_grouped_by_texts = len(np.unique(own)), len(own) > 0
        if (texts != texts[:1]).any() and len(np.unique(own + texts)) == prefixes <= len(own) / 2:
            return self._by_home([each.partition("/")[2] for each in names], of_rows, seed)
        return keys

    def _by_home(self, paths: list[str], of_rows: Array, seed: int) -> Array:
        sizes = Counter[str]()
        for path, size in zip(paths, np.bincount(of_rows[self.is_usable], minlength=len(paths)).tolist(), strict=True):
            sizes[path] += size
        homes = _homes(+sizes)
        keys: Array = np.array([rank(f"{homes[p]}/", seed) if homes.get(p) else 0 for p in paths], np.uint64)[of_rows]
        return keys

    def recording_keys(self) -> list[Array]:
        """For each row, one that the copies of its recording share, and one that the channels of its file share."""
        links = copies.equal(self.recordings["samples"]), copies.alike(self._recording_prints)
        of_rows = self.places["recording"]
        return [copies.classes(len(self.recordings), links)[of_rows] + 1, self.recordings["file"][of_rows]]


def _prefix(entry: Listed) -> str:
    """All the parts of its name but the last, as nested folders. A Parquet file's numbered row has none."""
    if entry.member:
        name = "".join(each.id for each in entry.segments[:1] if each.id != entry.id)
    else:
        name = entry.id if entry.command else os.path.splitext(os.path.basename(entry.path or ""))[0]
    return "/".join(_PART_OF_A_NAME.findall(name)[:-1])


def _columns(entry: Listed, audio: Checked, number: int, seed: int) -> tuple[bytes, ...]:
    found, length = audio.fingerprints, audio.num_samples / (audio.sampling_rate or 1)
    samples = "" if audio.fault or audio.is_silent else found.samples if found else audio.identity
    whole = copies.as_row(found.whole if found else None)
    of_samples = rank(samples) if samples else 0
    rows, prints, places = [], [], []
    for place, segment in enumerate(entry.segments):
        is_usable = not (audio.fault or segment.fault or segment.dropped or (audio.is_silent and segment.text))
        start, end = segment.start, length if segment.end is None else min(segment.end, length)
        is_usable &= 0 <= start < end
        stem = _ALTERATIONS.sub("", segment.id)
        same = rank(f"{samples} {start:.2f} {end:.2f}") if is_usable and samples else 0
        keys = rank(segment.id), same, is_usable and of_samples, is_usable and rank(f"{stem} {segment.text}"), 0
        rows.append((*keys, stem != segment.id, UNPLACED, 0))
        own = copies.as_row(found.spans[place]) if found and found.spans else whole
        prints.append(own if is_usable else copies.as_row(None))
        # Kaldi gives an utterance without a speaker its own id for one.
        name = (segment.voiced and segment.voiced.group) or segment.speaker
        speaker = 0 if name in (*_NO_SPEAKER, segment.id) else rank(str(name), seed)
        places.append((number, speaker, rank(segment.text) if segment.text else 0, is_usable))
    file = rank(os.path.splitext(entry.path)[0]) if entry.path and not (entry.command or entry.member) else 0
    recording = rank(entry.id, seed), of_samples, file
    return (
        np.array(rows, UTTERANCE).tobytes(),
        b"".join(prints),
        np.array(places, _PLACE).tobytes(),
        np.array(recording, _RECORDING).tobytes(),
        whole,
    )


def _homes(sizes: dict[str, int]) -> dict[str, str]:
    """For each folder, the one at or above it that is likely a speaker's. Nothing, if there is only one.

    That is the first on its path that is one of at least three side by side, and holds at most half of the corpus.
    """
    held, inside = Counter[str](), dict[str, set[str]]()
    paths = {
        folder: ["/".join(parts[: n + 1]) for parts in [folder.split("/")] for n in range(len(parts))]
        for folder in sizes
    }
    for folder, path in paths.items():
        for each in path:
            held[each] += sizes[folder]
            inside.setdefault(each.rpartition("/")[0], set()).add(each)

    def is_a_speakers(folder: str) -> bool:
        return len(inside[folder.rpartition("/")[0]]) > 2 and 2 * held[folder] <= total

    total = sum(sizes.values())
    homes = {folder: next(filter(is_a_speakers, path), folder) for folder, path in paths.items()}
    # Files that lie beside all the other folders belong to none.
    return {folder: home for folder, home in homes.items() if held[home] < total}
