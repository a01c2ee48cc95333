"""Stage 1's search of the training audio for stretches of dev and test."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf

from khumbu.audio.sketch import Sketch
from khumbu.corpora.sets.stretches import Index, Match, write_index
from khumbu.corpora.steps.overlaps import Overlap, Overlaps
from khumbu.corpora.steps.reader import MAKEUP
from khumbu.corpora.steps.sides import Side
from khumbu.digests import Digest
from khumbu.engine.job import Job
from khumbu.files import HELD_OUT_INDEX, OVERLAPS, SIDES
from khumbu.storage import jsonl, packs


def _sides(job: Job, extents: Iterable[packs.Extent]) -> Iterator[Side]:
    return (side for extent in extents for side in packs.read(SIDES(job.work), extent, Side))


def _sketch(job: Job, side: Side) -> Sketch:
    with (job.work.root / side.sketches).open("rb") as file:
        return Sketch.read(file, side.place)


def index_held_out(job: Job) -> None:
    (folder := job.output(HELD_OUT_INDEX(job.work))).mkdir()
    sides = _sides(job, job.param("held_out", list[packs.Extent]))
    write_index(folder, ((_sketch(job, side), [each[:2] for each in side.utterances]) for side in sides))


def search_shard(job: Job) -> None:
    """Writes the matches of each training recording, in their order."""
    index = Index(HELD_OUT_INDEX(job.work))
    sides = _sides(job, [job.param("extent", tuple[int, int])])
    jsonl.write(job.output(job.path("results")), (list(index.search(_sketch(job, side))) for side in sides))


def write_overlaps(job: Job) -> None:
    """Puts each side's utterances on the other side's clock."""
    held_out, with_samples = list(_sides(job, job.param("held_out", list[packs.Extent]))), defaultdict(list)
    for number, side in enumerate(held_out):
        with_samples[side.samples].append(number)
    in_held_out: dict[int, list[Overlap]] = defaultdict(list)
    lost = defaultdict[str, Digest](Digest)

    def write(side: Side, overlaps: list[Overlap]) -> None:
        writer.write_all([Overlaps(side.set, side.recording, sorted(overlaps))] if overlaps else [])
        if spans := sorted(each[:2] for each in overlaps if each.other_stays):
            lost[side.set].add([side.samples, spans])

    with jsonl.Writer(job.output(OVERLAPS(job.work))) as writer:
        for extent, results in job.param("shards", list[tuple[packs.Extent, str]]):
            found = jsonl.read(job.work.root / results, list[Match])
            for side, matches in zip(_sides(job, [extent]), found, strict=True):
                # The search misses pauses and steady sounds, which count where the samples are the same.
                matches += [Match(0, inf, number, 0, inf) for number in with_samples[side.samples] if side.samples]
                own: list[Overlap] = []
                for start, end, number, other_start, other_end in matches:
                    other, scale = held_out[number], (end - start) / (other_end - other_start) if end < inf else 1
                    # A model may have learnt from training audio that was there first, so then the other side goes.
                    is_first = side.since < other.since
                    own += _moved(other, other_start, other_end, start, scale, not is_first)
                    in_held_out[number] += _moved(side, start, end, other_start, 1 / scale, is_first)
                write(side, own)
        for number, own in sorted(in_held_out.items()):
            write(held_out[number], own)
    job.facts[MAKEUP] = {name: each.hex() for name, each in lost.items()}


def _moved(side: Side, start: float, end: float, origin: float, scale: float, stays: bool) -> Iterator[Overlap]:
    """Its utterances' parts between `start` and `end`, on a clock on which `start` is `origin`."""
    for first, last, name in side.utterances:
        if first < end and last > start:
            begins, ends = (round(origin + (at - start) * scale, 6) for at in (max(first, start), min(last, end)))
            yield Overlap(begins, ends, name, (last - first) * scale, stays)
