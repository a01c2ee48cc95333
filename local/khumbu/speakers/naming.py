"""One name for each voice in the whole corpus. A voice that has been named keeps its name, and new ones join it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from khumbu.arrays import Array
from khumbu.engine.job import Job
from khumbu.speakers.clustering import Clusters, cluster
from khumbu.speakers.grouping import Found
from khumbu.speakers.known import known_names
from khumbu.speakers.linking import linked_recordings
from khumbu.speakers.record import UNNAMED, Record, read_record
from khumbu.speakers.scale import Pairs, Scale
from khumbu.storage import jsonl

_LEAST_PIECES, _FEW_PIECES = 3, 4
_STRANGERS, _COMPARED, _PAIRS_SHOWN, _VOICES_SHOWN = 2000, 500, 5, 20


def name_voices(job: Job) -> None:
    """Writes who is heard in each item of each part."""
    parts = job.param("parts", list[tuple[list[str], str]])

    def found_in(files: list[str]) -> Iterator[Found]:
        return (each for file in files for each in jsonl.read(job.work.root / file, Found))

    if job.settings["speakers"] != "find":
        for files, target in parts:
            jsonl.write(job.output(job.work.root / target), (each.voiced for each in found_in(files)))
        return
    by_part = [list(found_in(files)) for files, _ in parts]
    _name(job, items := [each for own in by_part for each in own])
    if job.settings["is_long"]:
        for item, group in zip(items, linked_recordings(items), strict=True):
            item.voiced.group = group
    for own, (_, target) in zip(by_part, parts, strict=True):
        jsonl.write(job.output(job.work.root / target), (each.voiced for each in own))


def _name(job: Job, items: list[Found]) -> None:
    record, heard = read_record(job.path("record")), [each for each in items if each.counts]
    job.facts |= {"voices": 0, "remarks": []}
    if heard:
        sums = np.concatenate([np.frombuffer(each.sums, np.float32).reshape(len(each.counts), -1) for each in heard])
        local = Clusters(sums, np.concatenate([each.counts for each in heard], dtype=np.float32))
        scale = _scale(heard, local)
        numbers = _numbers(local, scale, heard, record, are_apart=bool(job.settings["num_speakers"]))
        present, places = np.unique(numbers, return_inverse=True)
        voices, own = local.merged(places), np.split(places, np.cumsum([len(each.counts) for each in heard])[:-1])
        names = [f"voice_{number:04d}" if number != UNNAMED else None for number in present.tolist()]
        if "known" in job.task.params:
            known, job.facts["remarks"] = known_names(job.path("known"), voices, scale)
            names = [name and known.get(place, name) for place, name in enumerate(names)]
        _give_names(heard, own, names)
        record.numbers |= {item.key: present[each].tolist() for item, each in zip(heard, own, strict=True)}
        job.facts |= _summary(items, voices, names, scale)
    jsonl.write(job.output(job.path("record")), [record])


def _scale(items: list[Found], local: Clusters) -> Scale:
    pairs = Pairs(*([distance for each in items for distance in each.pairs[side]] for side in (0, 1)))
    first, second = np.random.default_rng(0).integers(len(local.counts), size=(2, _STRANGERS))
    distances = 1 - (local.at(first).means * local.at(second).means).sum(1)
    return Scale.of(pairs, distances[first != second].tolist())


def _numbers(local: Clusters, scale: Scale, items: list[Found], record: Record, are_apart: bool) -> Array:
    """For each voice of each item. With `are_apart`, two voices of one item get two numbers."""
    earlier = (record.numbers.get(each.key, []) for each in items)
    numbers = np.concatenate(
        [
            own if len(own) == len(each.counts) else [UNNAMED] * len(each.counts)
            for own, each in zip(earlier, items, strict=True)
        ]
    )
    # The voices that have numbers are in one group, which keeps them apart.
    starts, labels = np.unique(np.where(numbers, -numbers, np.arange(len(numbers))), return_inverse=True)
    of_items = 2 + np.repeat(np.arange(len(items)), [len(each.counts) for each in items])
    labels = cluster(local.merged(labels), scale, np.where(starts < 0, 1, of_items[starts.clip(0)] * are_apart))[labels]
    # Single words sound alike by what is said, so they found voices only in a corpus that is mostly such.
    is_brief = np.repeat([each.is_brief for each in items], [len(each.counts) for each in items])
    founding = local.counts * (~is_brief | (2 * local.counts[is_brief].sum() > local.counts.sum()))
    if not are_apart:
        least = np.maximum(_FEW_PIECES, np.bincount(labels, local.counts) / 2)
        are_voices = (np.bincount(labels, founding) >= least) | (np.bincount(labels, numbers) > 0)
        labels = cluster(local.merged(labels), scale.lenient, are_voices.astype(int))[labels]
    np.maximum.at(given := np.zeros(labels.max() + 1, int), labels, numbers)
    counts = np.bincount(labels, founding)
    new = [
        each
        for each in np.argsort(-counts, kind="stable")
        if not given[each] and (counts[each] >= _LEAST_PIECES or are_apart)
    ]
    given[new], record.last = record.last + 1 + np.arange(len(new)), record.last + len(new)
    result: Array = given[labels]
    return result


def _give_names(items: list[Found], places: list[Array], names: list[str | None]) -> None:
    """A stated speaker names the item's main voice. A voice with just one such name has it everywhere."""
    stated, mains = defaultdict[int, set[str]](set), [int(np.argmax(each.voiced.seconds)) for each in items]
    for item, own, main in zip(items, places, mains, strict=True):
        stated[own[main]].update(filter(None, [item.stated]))
    for place, called in stated.items():
        names[place] = next(iter(called)) if names[place] and len(called) == 1 else names[place]
    for item, own, main in zip(items, places, mains, strict=True):
        is_main = (own == own[main]) & bool(names[own[main]]) | (np.arange(len(own)) == main)
        item.voiced.names = [
            (item.stated if is_own else None) or names[each] for each, is_own in zip(own, is_main, strict=True)
        ]


def _summary(items: list[Found], voices: Clusters, names: list[str | None], scale: Scale) -> dict[str, Any]:
    seconds, recordings = Counter[str | None](), Counter[str | None]()
    for item in items:
        recordings.update(set(item.voiced.names))
        for name, own in zip(item.voiced.names, item.voiced.seconds, strict=True):
            seconds[name] += own  # type: ignore[assignment]
    unnamed = seconds.pop(None, 0)
    largest = [each for each in np.argsort(-voices.counts).tolist() if names[each]][:_COMPARED]
    distances = voices.at(largest).distances(voices.at(largest), scale) / scale.gap
    pairs = (
        (round(float(distances[first, second]), 2), str(names[largest[first]]), str(names[largest[second]]))
        for first, second in zip(*np.triu_indices(len(largest), 1), strict=True)
    )
    return {
        "voices": len(seconds),
        "unnamed_seconds": unnamed,
        "most_heard": [(name, own, recordings[name]) for name, own in seconds.most_common(_VOICES_SHOWN)],
        "alike": sorted(pair for pair in pairs if pair[1] != pair[2])[:_PAIRS_SHOWN],
    }
