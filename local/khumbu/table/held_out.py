"""Keeping what is fitted clear of dev and test, also when an utterance moves there from training."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import WorkDir
from khumbu.files import SUPERVISIONS, identified_recordings
from khumbu.manifests import Cut, Supervision, apart_from_copies
from khumbu.storage import jsonl

ORIGIN = "original_audio"
HELD_OUT = "held_out"  # among a task's inputs and params


class Stretch(NamedTuple):
    identity: str  # of a recording; it outlasts a new name
    start: float
    end: float


def with_held_out(
    stage: Stage, task: Task, state_of: Callable[[str], str], has_lost_data: Callable[[Stamp], bool]
) -> Task:
    """The task, told of the dev and test sets. `state_of` gives a digest of one, if it has been made.

    They can hold what it has learnt only if some of that has left training. Until then, changing them redoes nothing.
    """
    sets = (*stage.settings.dev_sets, *stage.settings.test_sets)
    states = {name: state for name in sets if (state := state_of(name))}
    task.params[HELD_OUT] = list(states)
    if (own := stage.stamps.find(task.stage, task.name)) and not has_lost_data(own):
        as_it_was = task.replace(inputs=task.inputs | {key: own.inputs[key] for key in own.inputs.keys() & {HELD_OUT}})
        if not stage.stale_tasks(Step([as_it_was])):
            return as_it_was
    return task.replace(inputs=task.inputs | {HELD_OUT: digest(list(states.values()))})


def identities_in(work: WorkDir, sets: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each id that a recording may have in a cut, with its identity."""
    recordings = (pair for name in sets for pair in identified_recordings(work, name))
    return ((name, identity) for each, identity in recordings for name in {each.id, apart_from_copies(each.id)})


class Origin(msgspec.Struct):
    """Where in the corpus a cut's speech lies."""

    recording: str
    start: float
    duration: float


def origin_of(cut: Cut, is_changed: bool = True) -> Origin:
    """A cut whose audio a step has changed keeps its origin in its supervision."""
    own = cut.supervisions[0]
    if is_changed and isinstance(stated := (own.custom or {}).get(ORIGIN), dict):
        with suppress(msgspec.ValidationError):  # a corpus may have a field of that name
            return msgspec.convert(stated, Origin)
    return Origin(cut.recording.id, cut.start + own.start, own.duration)


def stretch_of(cut: Cut, identities: dict[str, str]) -> Stretch:
    """Without any context."""
    origin = origin_of(cut, is_changed=cut.recording.id not in identities)
    return Stretch(identities[origin.recording], origin.start, origin.start + origin.duration)


def stretches_in(work: WorkDir, set_name: str) -> Iterator[Stretch]:
    identities = dict(identities_in(work, [set_name]))
    for each in jsonl.read(SUPERVISIONS(work, set_name), Supervision):
        yield Stretch(identities[each.recording_id], each.start, each.start + each.duration)


def overlap_test(stretches: Iterable[Stretch]) -> Callable[[Stretch], bool]:
    """Whether another shares over a second with one of them, or half of the shorter. Neighbours share less."""
    spans = defaultdict(list)
    for identity, start, end in stretches:
        spans[identity].append((start, end))

    def overlaps(other: Stretch) -> bool:
        identity, start, end = other
        return any(
            min(end, last) - max(start, first) > min(1, (end - start) / 2, (last - first) / 2)
            for first, last in spans.get(identity, ())
        )

    return overlaps
