"""Stage 1's step that gives each utterance its set, and leaves out what would be heard on both sides."""

from collections.abc import Iterator

import numpy as np

from khumbu.arrays import Array
from khumbu.corpora.checked import Checked
from khumbu.corpora.corpus import SETS, Division
from khumbu.corpora.listed import Listed
from khumbu.corpora.sets import copies
from khumbu.corpora.sets.holding_out import TRAIN, Placement, first_placed, recall
from khumbu.corpora.sets.utterances import UNPLACED, Utterances
from khumbu.corpora.steps.listing import APART_FROM_TEXTS, Part
from khumbu.corpora.steps.reader import MAKEUP, division_key
from khumbu.corpora.steps.record import read_record, write_record
from khumbu.corpora.steps.sides import write_sides
from khumbu.corpora.steps.voices import voiced_entries
from khumbu.digests import digest
from khumbu.engine.accounts import table_cell
from khumbu.engine.job import Job
from khumbu.engine.stamps import fault_in_outputs
from khumbu.errors import UserError
from khumbu.files import ASSIGNED_SETS, COPIES, DIVISION_RECORD
from khumbu.storage import jsonl
from khumbu.storage.disk_table import DiskTable


def divide(job: Job) -> None:
    """Writes a number for each utterance of each part: that of its set, or its complement if it is left out."""
    parts, sizes = job.param("parts", list[Part]), [0]
    is_known = all(part.apart_from_texts and not part.voices for part in parts)
    state = digest([job.task.version, job.task.params["by_text"], [(p.name, p.apart_from_texts) for p in parts]])
    if is_known and _still_stands(job, state):
        return

    def entries() -> Iterator[tuple[Listed, Checked]]:
        del sizes[1:]
        for part in parts:
            sizes.append(sizes[-1])
            for entry, audio in voiced_entries(job.work.root, part):
                sizes[-1] += len(entry.segments)
                yield entry, audio

    found = Utterances(entries, job.settings.get("seed", 0))
    names = [part.name for part in parts]
    if job.task.params["division"]:
        names, training = list(SETS), [TRAIN]
        sets, same, left_out = _hold_out(job, job.param("division", Division), found)
    else:
        sets, same = (
            np.repeat(np.arange(len(parts), dtype=np.int16), np.diff(sizes)),
            _same_audio(found.rows, found.prints),
        )
        is_training = np.isin(sets, training := [names.index(name) for name in job.settings["train_sets"]])
        left_out = found.is_usable & is_training & np.isin(same, same[found.is_usable & ~is_training])

    np.where(left_out, ~sets, sets).astype("<i2").tofile(job.output(ASSIGNED_SETS(job.work)))
    if left_out.any():
        _name_copies(job, parts, left_out, same, found.is_usable & ~left_out)
    kept = np.bincount(sets[found.is_usable & ~left_out], minlength=len(names))
    job.facts |= {"sets": dict(zip(names, kept.tolist(), strict=True)), "firsts": sizes[:-1]}
    kept_sets = np.where(found.is_usable & ~left_out, sets, UNPLACED)
    audio = found.rows["audio"][: len(sets)]
    job.facts[MAKEUP] = {name: f"{audio[kept_sets == n].sum():x}" for n, name in enumerate(names)}
    if job.task.params["searches"]:
        write_sides(job, parts, kept_sets, found.rows["since"], names, training)
    if is_known and not (found.is_grouped_by_texts or found.rows["is_altered"].any()):
        job.facts[APART_FROM_TEXTS] = state


def _still_stands(job: Job, state: str) -> bool:
    """Keeps the last division if only texts have changed since, and they had no part in it."""
    earlier = job.earlier_result()
    if not earlier or earlier.version != job.task.version or earlier.facts.get(APART_FROM_TEXTS) != state:
        return False
    has_record = not job.task.params["division"] or DIVISION_RECORD(job.work, key=division_key(job.settings)).exists()
    if stands := has_record and not fault_in_outputs(job.work.root, earlier):
        job.facts = earlier.facts
    return stands and all(map(job.carry_over, earlier.outputs))


def _name_copies(job: Job, parts: list[Part], left_out: Array, same: Array, is_kept: Array) -> None:
    """Each with an utterance that it sounds like, so that the user can listen to both."""
    is_kept = is_kept & np.isin(same, same[left_out])
    twins = dict(zip(same[is_kept].tolist(), np.flatnonzero(is_kept).tolist(), strict=True))
    pairs = [(row, twins.get(same[row])) for row in np.flatnonzero(left_out).tolist()]
    wanted = {row for pair in pairs for row in pair}
    entries = (entry for part in parts for entry in jsonl.read(job.work.root / part.listing, Listed))
    segments = (segment for entry in entries for segment in entry.segments)
    ids = {row: table_cell(segment.id) for row, segment in enumerate(segments) if row in wanted}
    with job.output(COPIES(job.work)).open("w", encoding="utf-8", errors="backslashreplace") as table:
        for row, twin in pairs:
            table.write(f"{ids[row]}\t{'is like a removed utterance' if twin is None else f'is like {ids[twin]}'}\n")
    job.facts["copies"] = len(pairs)


def _same_audio(rows: DiskTable, prints: DiskTable) -> Array:
    def links() -> Iterator[copies.Links]:
        yield copies.equal(rows["audio"])
        # Two utterances that merely have one id and one text are not copies.
        if rows["is_altered"].any():
            yield copies.equal(np.where(np.isin(rows["stem"], rows["stem"][rows["is_altered"]]), rows["stem"], 0))
        yield copies.alike(prints)

    return copies.classes(len(rows), links())


def _hold_out(job: Job, division: Division, found: Utterances) -> tuple[Array, Array, Array]:
    """Each utterance's set, the numbers of its copies, and whether it is left out as a copy from the other side."""
    count, usable = len(found.rows), found.is_usable
    _require_enough(job, division, int(usable.sum()))
    unit = found.group(job.settings["seed"], division.by_utterance)
    path = DIVISION_RECORD(job.work, key=division_key(job.settings))
    past, past_prints = read_record(path)
    is_gone = recall(found.rows, usable, past)
    (rows := found.rows).extend(past.chunks(is_gone))
    (prints := found.prints).extend(past_prints.chunks(is_gone))
    is_present = np.r_[usable, np.zeros(len(rows) - count, bool)]
    same = _same_audio(rows, prints)
    # Audio without text is of no use for scoring, so a half-transcribed corpus holds out a share of its texts.
    has_text = np.r_[usable & (found.places["text"] != 0), is_present[count:]]
    by_text = job.task.params["by_text"] and has_text.any()
    placement = Placement(rows, same, is_present, division.quotas, has_text if by_text else None)
    placement.place([] if unit == "speakers" else found.recording_keys())
    # A model may have learnt from the training copy already, so it is the new one that must go.
    is_known = np.isin(same, same[rows["set"] == TRAIN]) & ~np.isin(same, same[rows["set"] > TRAIN])
    left_out = is_present & (rows["set"] == UNPLACED) & (placement.sets > TRAIN) & is_known
    # A set of nothing else is not written, so they stay with their originals.
    is_alone = left_out & ~np.isin(placement.sets, placement.sets[is_present & ~left_out])
    placement.sets[is_alone], left_out = TRAIN, left_out & ~is_alone

    rows["since"] = first_placed(rows, same, int(past["since"].max()) + 1 if len(past) else 0)
    rows["set"], remembered = placement.sets, is_present & ~left_out
    remembered[count:] = True
    write_record(path, rows, prints, remembered)
    sides = (placement.sets > TRAIN) & ~left_out, placement.sets == TRAIN, True
    held, training, groups = (np.unique(rows["group"][is_present & side]) for side in sides)
    split = len(np.intersect1d(held, training))
    job.facts["held_out"] = [len(held) - split, split, len(groups), unit]
    left_out |= is_present & (placement.sets == TRAIN) & np.isin(same, same[remembered & (placement.sets > TRAIN)])
    return placement.sets[:count].clip(TRAIN), same[:count], left_out[:count]


def _require_enough(job: Job, division: Division, count: int) -> None:
    if division.by_utterance and count and sum(quota.size(count) for quota in division.quotas) >= count:
        raise UserError(
            f"the corpus has {count} usable utterances, which leaves none to train on. "
            'Lower --dev-fraction and --test-fraction, or give --dev-sets "" and --test-sets "".'
        )
