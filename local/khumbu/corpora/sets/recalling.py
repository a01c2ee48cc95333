"""Knowing an utterance again by its audio, whatever it is called now."""

import numpy as np

from khumbu.arrays import Array
from khumbu.corpora.sets.utterances import UNPLACED


def recall(rows: Array, is_usable: Array, past: Array) -> Array:
    """Gives their sets back to the rows whose samples are as they were, and says which past rows are not among them.

    Names only decide between past rows with the same samples, and serve for those of which nothing else is known.
    """
    is_gone, held_out_first = np.ones(len(past), bool), np.argsort(-past["set"], kind="stable")
    keys = [(rows["audio"] ^ rows[name], past["audio"] ^ past[name]) for name in ("id", "group")]
    keys = [keys[0], *((now * (rows["audio"] != 0), then) for now, then in (keys[1], (rows["audio"], past["audio"])))]
    for now, then in (*keys, (rows["id"], past["id"] * (past["audio"] == 0))):
        new = np.flatnonzero(is_usable & (rows["set"] == UNPLACED) & (now != 0))
        old = held_out_first[is_gone[held_out_first]]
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


def first_placed(rows: Array, same: Array, division: int) -> Array:
    """The number of the division that first placed each row, or an earlier form of it. `same` numbers copies."""
    is_new = rows["set"] == UNPLACED
    known = since = np.where(is_new, division, rows["since"])
    for keys in (same + 1, rows["recording"], rows["id"]):
        labels, earliest = np.unique(keys, return_inverse=True)[1], np.full(len(rows), division)
        np.minimum.at(earliest, labels, known)
        since = np.where(is_new & (keys != 0), np.minimum(since, earliest[labels]), since)
    return since
