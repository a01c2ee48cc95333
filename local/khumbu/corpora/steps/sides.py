"""A corpus's recordings as the search for shared audio takes them: the held-out ones, and the others by shard."""

from collections.abc import Iterator

import msgspec

from khumbu.arrays import Array
from khumbu.audio.sketch import Place
from khumbu.corpora.steps.checking import checked_entries
from khumbu.corpora.steps.listing import Part, SidesShard, sketches_of
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.files import SIDES
from khumbu.storage import jsonl, packs


class Side(msgspec.Struct, array_like=True, gc=False):
    """The utterances that one set has of one recording."""

    set: str
    recording: str
    samples: str  # a digest; empty if they are silent
    since: int  # the first division that placed any of them
    utterances: list[tuple[float, float, str]]
    sketches: str
    place: Place


def write_sides(job: Job, parts: list[Part], sets: Array, since: Array, names: list[str], training: list[int]) -> None:
    """`sets` has the number of each utterance's set, or a negative one if it is in none."""
    job.facts["training"], job.facts["held_out_shards"], row = [], [], 0

    def sides_in(part: Part, shard: tuple[packs.Extent, str]) -> Iterator[Side]:
        nonlocal row
        for entry, audio in checked_entries(job.work.root, part.listing, [shard]):
            own = slice(row, row := row + len(entry.segments))
            if not ((found := audio.fingerprints) and found.sketch):
                continue
            length, samples = audio.num_samples / audio.sampling_rate, "" if audio.is_silent else found.samples
            spans = [(each.start, min(each.end or length, length), each.id) for each in entry.segments]
            numbers, first = sets[own].tolist(), since[own].tolist()
            for number in sorted(number for number in set(numbers) if number >= 0):
                places = [place for place, each in enumerate(numbers) if each == number]
                utterances, earliest = [spans[place] for place in places], min(first[place] for place in places)
                yield Side(names[number], entry.id, samples, earliest, utterances, sketches_of(shard[1]), found.sketch)

    with job.output(SIDES(job.work)).open("wb") as pack:
        for part, shard in ((each, shard) for each in parts for shard in each.shards):
            sides = list(sides_in(part, shard))
            for fact, is_training in (("training", True), ("held_out_shards", False)):
                if own := [side for side in sides if (names.index(side.set) in training) == is_training]:
                    # All of a training recording is searched, wherever its utterances lie.
                    audio = [(s.samples, is_training or [each[:2] for each in s.utterances]) for s in own]
                    name = f"{part.name}-{shard[1].rpartition('/')[2].partition('.')[0]}"
                    seconds = sum(side.place.seconds for side in own)
                    extent = packs.append(pack, jsonl.encode_all(own))
                    job.facts[fact].append(SidesShard(name, extent, digest(audio), seconds))
