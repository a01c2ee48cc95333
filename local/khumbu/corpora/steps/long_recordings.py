"""Putting a long recording's segments in its place, and accounting for all the rest of it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal

import msgspec
from msgspec.structs import replace

from khumbu.corpora.checked import Checked
from khumbu.corpora.corpus import Segment
from khumbu.corpora.listed import Listed
from khumbu.engine.accounts import Accounts, table_cell
from khumbu.engine.job import Job
from khumbu.files import LEFT_OUT
from khumbu.storage import jsonl

NO_SPEECH = "no speech"


class LeftOut(msgspec.Struct, array_like=True):
    kind: Literal["audio", "text"]
    start: float  # in seconds, or for text in lines from 1
    end: float
    why: str
    text: str = ""
    words: int = 0


class Outcome(msgspec.Struct, omit_defaults=True):
    """Its segments and its audio that is left out cover it exactly, unless it has a fault."""

    segments: list[Segment] = []
    left_out: list[LeftOut] = []
    fault: str | None = None


Entries = Iterator[tuple[Listed, Checked]]


class LongRecordings:
    def __init__(self, job: Job, files: list[str], accounts: Accounts, table: IO[str]) -> None:
        self._accounts, self._table, self.seconds, self.words = accounts, table, Counter[str](), Counter[str]()
        self._outcomes = (each for file in files for each in jsonl.read(job.work.root / file, Outcome))
        self._current = Outcome()

    def following(self, entries: Iterable[tuple[Listed, Checked]]) -> Entries:
        """All of a part's, since the outcomes come in their order."""
        for entry, audio in entries:
            if not (audio.fault or all(segment.fault for segment in entry.segments)):
                self._current = next(self._outcomes)
            yield entry, audio

    def segments(self, entry: Listed, audio: Checked) -> list[Segment]:
        """Of the entry that was followed last."""
        whole, *others = entry.segments
        if audio.fault or whole.fault or whole.dropped:
            return entry.segments
        if self._current.fault:
            return [replace(whole, fault=f"{entry.path}: {self._current.fault}"), *others]
        lost = Counter[str]()
        for each in self._current.left_out:
            if each.kind == "audio":
                lost[each.why] += each.end - each.start  # type: ignore[assignment]
            self.words[each.why] += each.words
            cells = entry.id, each.kind, f"{each.start:.10g}", f"{each.end:.10g}", each.why, each.text
            self._table.write("\t".join(map(table_cell, cells)) + "\n")
        for amount in (self._accounts.counts.taken, self._accounts.counts.dropped):
            amount.seconds += sum(lost.values())  # a silence is audio, but no utterance
        self.seconds.update(lost)
        return [*self._current.segments, *others]


@contextmanager
def long_recordings(job: Job, files: list[str] | None, accounts: Accounts) -> Iterator[LongRecordings | None]:
    if files is None:
        yield None
        return
    with job.output(LEFT_OUT(job.work, job.param("set", str))).open("w", encoding="utf-8") as table:
        table.write("recording\tkind\tstart\tend\twhy\ttext\n")
        yield (found := LongRecordings(job, files, accounts, table))
    left_out: dict[str, Any] = {"seconds": dict(found.seconds), "words": dict(+found.words)}
    job.facts["left_out"] = left_out
