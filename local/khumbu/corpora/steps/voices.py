"""Putting the voices that stage 1 has found on a part's segments, and keeping dev's voices out of training."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from khumbu.corpora.checked import Checked
from khumbu.corpora.corpus import Segment, Voiced
from khumbu.corpora.listed import Listed
from khumbu.corpora.steps.checking import checked_entries
from khumbu.corpora.steps.listing import Part
from khumbu.engine.job import Job
from khumbu.files import ASSIGNED_SETS
from khumbu.storage import jsonl

HELD_OUT_VOICE = "utterances in a voice that dev or test has"
_MOST_DROPPED = 0.1  # of the training speech


def usable_segments(entry: Listed, audio: Checked) -> list[Segment]:
    return [] if audio.fault else [each for each in entry.segments if not (each.fault or each.dropped)]


def voiced_entries(root: Path, part: Part) -> Iterator[tuple[Listed, Checked]]:
    """A clip without a speaker gets the name of its voice."""
    found = jsonl.read(root / part.voices, Voiced) if part.voices else None
    for entry, audio in checked_entries(root, part.listing, part.shards):
        for segment, voiced in zip(usable_segments(entry, audio), found, strict=False) if found else ():
            if voiced.turns:
                segment.voiced = voiced
            elif voiced.names and not segment.speaker:
                segment.voiced, segment.speaker = voiced, voiced.names[0]
        yield entry, audio


def settle_shared_voices(job: Job) -> None:
    """Training loses the voices that it shares with dev or test, the least heard first, while that costs it little."""
    trained, held_out, total = Counter[str | None](), set[str | None](), 0.0
    entries = (entry for part in job.param("parts", list[Part]) for entry, _ in voiced_entries(job.work.root, part))
    segments, training = (each for entry in entries for each in entry.segments), job.param("training", list[int])
    for segment, number in zip(segments, np.fromfile(ASSIGNED_SETS(job.work), "<i2"), strict=True):
        if (voiced := segment.voiced) and number in training:
            total += sum(voiced.seconds)
            for name, seconds in zip(voiced.names, voiced.seconds, strict=True):
                trained[name] += seconds  # type: ignore[assignment]
        elif voiced and number >= 0:
            held_out.update(voiced.names)
    shared = sorted((trained[name], name) for name in held_out & trained.keys() if name)
    count = int(np.searchsorted(np.cumsum([seconds for seconds, _ in shared]), _MOST_DROPPED * total, "right"))
    job.facts |= {"dropped": [name for _, name in shared[:count]], "shared": [name for _, name in shared[count:]][::-1]}
