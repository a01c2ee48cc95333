"""Choosing what to hold out. Nothing that has a set ever gets another; only what is new is placed."""

from collections.abc import Iterator

import numpy as np

from khumbu.arrays import Array
from khumbu.corpora.corpus import Quota
from khumbu.corpora.sets import copies
from khumbu.corpora.sets.utterances import UNPLACED
from khumbu.storage.disk_table import DiskTable

_PARTS = 8  # keys are paired a part at a time, to bound the memory


def recall(rows: DiskTable, is_usable: Array, past: DiskTable) -> Array:
    """Gives their sets back to the rows whose samples are as they were, and says which past rows are not among them.

    Names only decide between past rows with the same samples, and serve for those of which nothing else is known.
    """

    def keys() -> Iterator[tuple[Array, Array]]:
        yield rows["audio"] ^ rows["id"], past["audio"] ^ past["id"]
        yield (rows["audio"] ^ rows["group"]) * (rows["audio"] != 0), past["audio"] ^ past["group"]
        yield rows["audio"], past["audio"]
        yield rows["id"], past["id"] * (past["audio"] == 0)

    is_gone = np.ones(len(past), bool)
    for now, then in keys() if len(past) else ():
        for part in range(_PARTS):
            new = np.flatnonzero(is_usable & (rows["set"] == UNPLACED) & (now != 0) & (now % _PARTS == part))
            old = np.flatnonzero(is_gone & (then % _PARTS == part))
            old = old[np.argsort(-past["set"][old], kind="stable")]  # held-out ones first
            _, ours, theirs = np.intersect1d(_numbered(now[new]), _numbered(then[old]), return_indices=True)
            for name in ("set", "since"):
                rows[name][new[ours]] = past[name][old[theirs]]
            is_gone[old[theirs]] = False
    return is_gone


def _numbered(keys: Array) -> Array:
    """Equal keys are made to differ by their order, so that each is paired with one other."""
    order, numbered = np.argsort(keys, kind="stable"), np.empty_like(keys)
    numbered[order] = keys[order] + (np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])).astype(np.uint64)
    return numbered


def first_placed(rows: DiskTable, same: Array, division: int) -> Array:
    """The number of the division that first placed each row, or an earlier form of it. `same` numbers copies."""
    is_new = rows["set"] == UNPLACED
    known = since = np.where(is_new, division, rows["since"])
    for name in ("", "recording", "id") if is_new.any() and not is_new.all() else ():
        keys = rows[name] if name else same + 1
        labels, earliest = _labels(keys), np.full(len(rows), division, known.dtype)
        np.minimum.at(earliest, labels, known)
        since = np.where(is_new & (keys != 0), np.minimum(since, earliest[labels]), since)
    return since


def _labels(keys: Array) -> Array:
    """As np.unique's inverse, in half of its memory."""
    keys, labels = keys[order := np.argsort(keys)], np.zeros(len(keys), np.int32)
    labels[order[1:]] = np.cumsum(keys[1:] != keys[:-1], dtype=np.int32)
    return labels


TRAIN = 0


def sets_among(keys: Array, sets: Array) -> Array:
    """For each row, a bit for every set that a row with its key is in. A key of 0 is shared with none."""
    labels, masks = _labels(keys), np.zeros(len(keys), np.int8)
    known = (sets != UNPLACED) & (keys != 0)
    np.bitwise_or.at(masks, labels[known], (1 << sets[known]).astype(np.int8))
    result: Array = masks[labels]
    return result


def _furthest(masks: Array) -> Array:
    """Of the sets in each mask, test before dev before train."""
    sets: Array = np.array([UNPLACED, 0, 1, 1, 2, 2, 2, 2], np.int16)[masks]
    return sets


class Placement:
    """`rows` are the corpus's utterances and then those that it once had. `same` numbers those that are copies."""

    def __init__(
        self, rows: DiskTable, same: Array, is_present: Array, quotas: tuple[Quota, ...], counts: Array | None = None
    ) -> None:
        """The quotas are shares of the rows that count, which by default all do."""
        self._counts = is_present if counts is None else is_present & counts
        self._rows, self._same, self._is_present, self._quotas = rows, same + 1, is_present, quotas
        self.sets: Array = rows["set"].copy()
        self._total = int(self._counts.sum())

    def place(self, recordings: list[Array]) -> None:
        """Each of `recordings` has keys that join rows which are best kept on one side."""
        rows, sets = self._rows, self.sets
        # Audio that was encoded again, or cut in other places, is not new, whichever group it is now in.
        gone = np.where(self._is_present, UNPLACED, sets)
        for keys in (self._same, *([rows["recording"]] if recordings else [])):
            sets[:] = np.where(sets == UNPLACED, _furthest(sets_among(keys, gone)), sets)
        of_group = sets_among(rows["group"], sets)
        of_copies = sets_among(self._same, sets)
        hints = np.where(of_copies, of_copies, sets_among(rows["id"], sets))
        # A group that is on both sides already gives no more to the held-out one.
        is_split = of_group & (of_group - 1) != 0
        joining = (sets == UNPLACED) & (of_group != 0)
        sets[joining] = np.where(is_split, _furthest(hints).clip(TRAIN), _furthest(of_group))[joining]

        new = np.flatnonzero((sets == UNPLACED) & self._is_present).astype(np.int32)
        self._follow_copies(new, hints[new], self._units(new, [self._same, *recordings]))
        new = new[sets[new] == UNPLACED]
        for number, quota in enumerate(self._quotas, 1):
            self._fill(number, quota, new, self._units(new, [self._same, *recordings]))
            if not self._size(number):  # as when every speaker's folder has the same jingle
                self._fill(number, quota, new, self._units(new, []))
                if 2 * self._training_left() < self._size(TRAIN) + self._counts[new][sets[new] == UNPLACED].sum() + 1:
                    sets[sets == number] = np.where(rows["set"] == number, number, UNPLACED)[sets == number]
            new = new[sets[new] == UNPLACED]
        sets[new] = TRAIN

    def _units(self, chosen: Array, keys: list[Array]) -> Array:
        return copies.classes(len(chosen), (copies.equal(each[chosen]) for each in (self._rows["group"], *keys)))

    def _size(self, number: int) -> int:
        return int(np.count_nonzero((self.sets == number) & self._counts))

    def _training_left(self) -> int:
        held_out = np.isin(self._same, self._same[(self.sets > TRAIN) & self._is_present])
        return int(np.count_nonzero((self.sets <= TRAIN) & self._counts & ~held_out))

    def _follow_copies(self, new: Array, hints: Array, units: Array) -> None:
        """A new group goes where its copies are, unless a few of them would carry a great many others along."""
        masks = np.zeros(len(new), np.int8)
        np.bitwise_or.at(masks, units, hints)
        sizes, hinted = np.bincount(units), np.bincount(units, hints != 0)
        self.sets[new[masks[units] != 0]] = TRAIN
        for number, quota in enumerate(self._quotas, 1):
            fits = sizes <= np.maximum(2 * hinted, quota.fraction * self._total)
            self.sets[new[(masks[units] == 1 << number) & fits[units]]] = number

    def _fill(self, number: int, quota: Quota, new: Array, units: Array) -> None:
        """Whole units in seeded order, while each brings the set nearer its size; or else the smallest one."""
        wanted, size = quota.size(self._total), self._size(number)
        if not self._counts[new].any() or wanted < 0.5:
            return
        ranks = np.full(units.max() + 1, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(ranks, units, self._rows["group"][new])
        order, sizes = np.argsort(ranks)[:: -1 if quota.from_the_end else 1], np.bincount(units, self._counts[new])
        order, left, chosen = order[sizes[order] > 0], self._size(TRAIN) + sizes.sum(), []
        for unit, own in zip(map(int, order), map(int, sizes[order]), strict=True):
            if size + 0.5 > wanted:
                break
            if size + own / 2 <= wanted and own < left:
                chosen.append(unit)
                size, left = size + own, left - own
        if not size and 2 * sizes[smallest := order[np.argmin(sizes[order])]] <= left:
            chosen.append(smallest)
        self.sets[new[np.isin(units, chosen)]] = number
