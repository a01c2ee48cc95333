"""Where a training recording holds audio of a dev or test utterance, and the other way round."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from khumbu.corpora.corpus import Segment
from khumbu.corpora.steps.reader import USUAL_SHARED_SECONDS
from khumbu.digests import digest
from khumbu.engine.accounts import table_cell
from khumbu.engine.job import Job
from khumbu.engine.work_dir import WorkDir
from khumbu.files import OVERLAPS, SHARED
from khumbu.storage import jsonl

_WHY = {
    True: "utterances that share a stretch of audio with a dev or test set",
    False: "new utterances that share a stretch of audio with training",
}


class Overlap(NamedTuple):
    start: float
    end: float
    other: str  # the utterance's id
    other_seconds: float  # its whole length
    other_stays: bool


class Overlaps(NamedTuple):
    set: str
    recording: str
    found: list[Overlap]  # by their starts


def overlaps_in(work: WorkDir, set_name: str) -> dict[str, list[Overlap]]:
    return {each.recording: each.found for each in jsonl.read(OVERLAPS(work), Overlaps) if each.set == set_name}


class SharedAudio:
    """Drops a set's segments that hold the other side's audio, and names them in a table."""

    def __init__(self, job: Job, table: IO[str]) -> None:
        self.overlaps, self._table = overlaps_in(job.work, job.param("set", str)), table
        self._most_seconds, self._why = job.settings["max_shared_seconds"], _WHY[job.param("is_training", bool)]
        self.dropped = 0

    def drop_from(self, recording: str, segments: list[Segment], length: float) -> None:
        overlaps = [each for each in self.overlaps.get(recording, ()) if each.other_stays]
        for segment in (each for each in segments if overlaps and not each.fault and not each.dropped):
            start, end = segment.start, min(segment.end or length, length)
            inside = [each for each in overlaps if each.start < end and each.end > start]
            shared, reached = 0.0, start
            for each in inside:  # each second counts once
                shared, reached = shared + max(0, min(each.end, end) - max(each.start, reached)), max(reached, each.end)
            lengths = {each: min(each.end, end) - max(each.start, start) for each in inside}
            # Less than the limit may be most of a short utterance. A limit that the user has raised is the only one.
            is_most = 2 * shared > end - start or any(2 * n > each.other_seconds for each, n in lengths.items())
            if shared > self._most_seconds or (inside and is_most and self._most_seconds <= USUAL_SHARED_SECONDS):
                most = max(inside, key=lengths.__getitem__)
                times = (f"{at:.2f}" for at in (max(most.start, start), min(most.end, end), shared))
                self._table.write("\t".join((table_cell(segment.id), table_cell(most.other), *times)) + "\n")
                segment.dropped, self.dropped = self._why, self.dropped + 1


@contextmanager
def shared_audio(job: Job) -> Iterator[SharedAudio | None]:
    if "overlaps" not in job.task.inputs:
        yield None
        return
    with job.output(path := SHARED(job.work, job.param("set", str))).open("w", encoding="utf-8") as table:
        table.write("id\tshares_with\tstart\tend\tshared_seconds\n")
        yield (shared := SharedAudio(job, table))
    job.facts |= {"shared": shared.dropped, "overlaps": digest(shared.overlaps) if shared.overlaps else ""}
    if not shared.dropped:
        job.withdraw(path)
