"""Stage 1's step that gives each utterance its set, and leaves out what would be heard on both sides."""

from collections.abc import Iterator

import numpy as np

from khumbu.arrays import Array
from khumbu.corpora.checked import Checked
from khumbu.corpora.corpus import SETS, Division
from khumbu.corpora.listed import Listed
from khumbu.corpora.sets import copies
from khumbu.corpora.sets.holding_out import TRAIN, Placement
from khumbu.corpora.sets.utterances import UNPLACED, Utterances
from khumbu.engine.accounts import table_cell
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.steps.corpus.checking import checked_entries
from khumbu.steps.corpus.listing import Part
from khumbu.steps.corpus.reader import division_key
from khumbu.steps.corpus.record import read_record, write_record
from khumbu.steps.files import COPIES, DIVISION_RECORD, FATES
from khumbu.storage import jsonl

# Neighbouring segments often share a margin.
_SHARED_SECONDS, _SHARED_PART = 1.0, 0.5


def divide(job: Job) -> None:
    """Writes a number for each utterance of each part: that of its set, or its complement if it is left out."""
    parts, sizes = job.param("parts", list[Part]), [0]

    def entries(part: Part) -> Iterator[tuple[Listed, Checked]]:
        sizes.append(sizes[-1])
        for entry, audio in checked_entries(job.work.root, part.listing, part.shards):
            sizes[-1] += len(entry.segments)
            yield entry, audio

    found = Utterances.of((pair for part in parts for pair in entries(part)), job.settings.get("seed", 0))
    recordings, names = found.recording_classes(), [part.name for part in parts]
    if job.task.params["division"]:
        names = list(SETS)
        sets, same, left_out = _hold_out(job, job.param("division", Division), found, recordings)
        is_training = sets == TRAIN
    else:
        sets, same = np.repeat(np.arange(len(parts)), np.diff(sizes)), _same_audio(found.rows, found.prints)
        is_training = np.isin(sets, [names.index(name) for name in job.settings["train_sets"]])
        left_out = np.zeros(len(sets), bool)
    is_held_out = found.is_usable & ~is_training & ~left_out
    is_heard = np.isin(same, same[is_held_out]) | _overlaps(found, recordings, is_held_out)
    left_out |= found.is_usable & is_training & is_heard
    np.where(left_out, ~sets, sets).astype("<i2").tofile(job.output(FATES(job.work)))
    if left_out.any():
        _name_copies(job, parts, left_out, same, found.is_usable & ~left_out)
    kept = np.bincount(sets[found.is_usable & ~left_out], minlength=len(names))
    job.facts |= {"sets": dict(zip(names, kept.tolist(), strict=True)), "firsts": sizes[:-1]}


def _name_copies(job: Job, parts: list[Part], left_out: Array, same: Array, is_kept: Array) -> None:
    """Each with an utterance that it sounds like, so that the user can listen to both."""
    twins = dict(zip(same[is_kept].tolist(), np.flatnonzero(is_kept).tolist(), strict=True))
    pairs = [(row, twins.get(same[row])) for row in np.flatnonzero(left_out).tolist()]
    wanted = {row for pair in pairs for row in pair}
    entries = (entry for part in parts for entry in jsonl.read(job.work.root / part.listing, Listed))
    segments = (segment for entry in entries for segment in entry.segments)
    ids = {row: table_cell(segment.id) for row, segment in enumerate(segments) if row in wanted}
    with job.output(COPIES(job.work)).open("w", encoding="utf-8", errors="backslashreplace") as table:
        for row, twin in pairs:
            table.write(f"{ids[row]}\t{'overlaps a held-out segment' if twin is None else f'is like {ids[twin]}'}\n")
    job.facts["copies"] = len(pairs)


def _same_audio(rows: Array, prints: Array) -> Array:
    # Two utterances that merely have one id and one text are not copies.
    stems = np.where(np.isin(rows["stem"], rows["stem"][rows["is_altered"]]), rows["stem"], 0)
    return copies.classes(len(rows), copies.equal(rows["audio"]), copies.equal(stems), copies.alike(prints))


def _hold_out(job: Job, division: Division, found: Utterances, recordings: Array) -> tuple[Array, Array, Array]:
    """Each utterance's set, the numbers of its copies, and whether it is a new copy of training audio."""
    count, usable = len(found.rows), found.is_usable
    _require_enough(job, division, int(usable.sum()))
    unit = found.group(job.settings["seed"], division.by_utterance)
    path = DIVISION_RECORD(job.work, key=division_key(job.settings))
    past, past_prints = read_record(path)
    is_gone = _recall(found, past)
    rows, prints = np.concatenate([found.rows, past[is_gone]]), np.concatenate([found.prints, past_prints[is_gone]])
    is_present = np.r_[usable, np.zeros(len(rows) - count, bool)]
    same, of_rows = _same_audio(rows, prints), found.places["recording"]
    placement = Placement(rows, same, is_present, division.quotas)
    placement.place([] if unit == "speakers" else [recordings[of_rows] + 1, found.recordings["file"][of_rows]])

    # A model may have learnt from the training copy already, so it is the new one that must go.
    is_new = rows["set"] == UNPLACED
    is_known = np.isin(same, same[rows["set"] == TRAIN]) & ~np.isin(same, same[rows["set"] > TRAIN])
    left_out = is_present & is_new & (placement.sets > TRAIN) & is_known
    rows["set"] = placement.sets
    remembered = (is_present & ~left_out) | (np.arange(len(rows)) >= count)
    write_record(path, rows[remembered], prints[remembered])

    sides = (placement.sets > TRAIN) & ~left_out, placement.sets == TRAIN, True
    held, training, groups = (np.unique(rows["group"][is_present & side]) for side in sides)
    split = len(np.intersect1d(held, training))
    job.facts["held_out"] = [len(held) - split, split, len(groups), unit]
    return placement.sets[:count].clip(TRAIN), same[:count], left_out[:count]


def _recall(found: Utterances, past: Array) -> Array:
    """Give back their sets to the utterances that are as they were. Gives the past ones that are not among them."""
    is_gone = np.ones(len(past), bool)
    keys = past["id"] ^ past["audio"]
    order = np.argsort(keys, kind="stable")
    # The second is for rows of which only the id is known.
    for wanted in (found.rows["id"] ^ found.rows["audio"], found.rows["id"]) if len(past) else ():
        rows = order[np.searchsorted(keys[order], wanted).clip(max=len(past) - 1)]
        is_there = (keys[rows] == wanted) & found.is_usable & (found.rows["set"] == UNPLACED)
        found.rows["set"][is_there] = past["set"][rows[is_there]]
        is_gone[rows[is_there]] = False
    return is_gone


def _require_enough(job: Job, division: Division, count: int) -> None:
    if division.by_utterance and count and sum(quota.size(count) for quota in division.quotas) >= count:
        raise UserError(
            f"the corpus has {count} usable utterances, which leaves none to train on. "
            'Lower --dev-fraction and --test-fraction, or give --dev-sets "" and --test-sets "".'
        )


def _overlaps(found: Utterances, recordings: Array, is_held_out: Array) -> Array:
    """The utterances that lie in good part within held-out stretches of their recording, or of a copy of it."""
    own, times = found.places["recording"], np.stack([found.places["start"], found.places["end"]]).astype(float)
    # Times are those of the first of the copies, which may be padded or at another speed.
    prints, first = found.recording_prints, np.unique(recordings, return_index=True)[1][recordings][own]
    is_mapped = (prints["spread"][own] > 0) & (prints["spread"][first] > 0)
    scale = np.where(is_mapped, prints["spread"][first] / prints["spread"][own].clip(1e-9), 1)
    times = (times - prints["centre"][own] * is_mapped) * scale + prints["centre"][first] * is_mapped
    # All recordings go on one line, far apart.
    times += recordings[own] * (2 * np.abs(times[:, found.is_usable]).max(initial=0) + 1)
    starts, ends = times[:, is_held_out][:, np.argsort(times[0, is_held_out])]
    if not len(starts):
        return np.zeros(len(own), bool)
    ends = np.maximum.accumulate(ends)
    starts = np.maximum(starts, np.r_[starts[0], ends[:-1]])
    covered = np.cumsum(ends - starts)
    borders, until = np.stack([starts, ends], 1).ravel(), np.stack([covered - (ends - starts), covered], 1).ravel()
    shared = np.interp(times[1], borders, until) - np.interp(times[0], borders, until)
    result: Array = shared > np.minimum(_SHARED_SECONDS, _SHARED_PART * (times[1] - times[0]))
    return result
