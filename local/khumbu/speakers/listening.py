"""A shard of stretches: their pieces of speech, and with a speaker model, each piece's embedding."""

from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.clips import clips
from khumbu.audio.files import BadAudio
from khumbu.engine.job import Job
from khumbu.speakers.changes import likely_changes
from khumbu.speakers.embedding import Embedder, load_embedder
from khumbu.speakers.pieces import pieces_of
from khumbu.speakers.segmentation import Segmentation
from khumbu.speakers.survey import CONTEXT_SECONDS, Stretch
from khumbu.speakers.turns import OVERLAP, RATE, SAMPLES_A_TICK, TICKS, Turn
from khumbu.storage import jsonl, packs

segmentation_of, embedder_of = lru_cache(1)(Segmentation), lru_cache(1)(load_embedder)


class Pieces(msgspec.Struct, array_like=True):
    """Of a stretch, in ticks from the start of its item."""

    key: str
    turns: list[Turn] = []  # with their tracks
    vectors: bytes = b""  # in half precision
    earlier_track: int = OVERLAP  # the one that spoke last before the stretch
    changes: list[int] = []  # that are likely within a track; embeddings tell them better


def listen_to_shard(job: Job) -> None:
    stretches = {
        each.cut.id: each for each in packs.read(job.path("pack"), job.param("extent", tuple[int, int]), Stretch)
    }
    with jsonl.Writer(job.output(job.path("results"))) as results:
        for cut, _, blocks in clips((each.cut for each in stretches.values()), RATE):
            try:
                results.write(listened(stretches[cut.id], np.concatenate(list(blocks)), *models_of(job)))
            except BadAudio:  # the step that needs its words or its features names the fault
                results.write(Pieces(cut.id))
            job.advance(cut.duration)


def models_of(job: Job) -> tuple[Segmentation, Embedder | None]:
    speaker_model = job.task.params.get("speaker_model")
    return segmentation_of(job.path("turns_model")), embedder_of(
        job.work.root / Path(speaker_model)
    ) if speaker_model else None


def listened(stretch: Stretch, samples: Floats, segmentation: Segmentation, embed: Embedder | None) -> Pieces:
    origin = max(0, stretch.start - CONTEXT_SECONDS) * TICKS
    first, end = stretch.start * TICKS - origin, round(stretch.end * TICKS) - origin
    pieces = pieces_of(segmentation.turns(samples), samples)
    own = [Turn(max(a, first), min(b, end), track) for a, b, track in pieces if b > first and a < end]
    spoken = (samples[a * SAMPLES_A_TICK : b * SAMPLES_A_TICK] for a, b, track in own if track != OVERLAP)
    return Pieces(
        stretch.cut.id,
        [Turn(origin + a, origin + b, track) for a, b, track in own],
        np.array(list(map(embed, spoken)) if embed else [], "<f2").tobytes(),
        next((track for start, _, track in reversed(pieces) if start < first and track != OVERLAP), OVERLAP),
        [] if embed else [origin + at for at in likely_changes(pieces, samples) if first <= at < end],
    )


def joined(stretches: list[Pieces]) -> tuple[list[Turn], Floats]:
    """A track that speaks across a border stays one."""
    turns, count, last = list[Turn](), 0, OVERLAP
    for each in stretches:
        numbers = ({each.earlier_track: last} if last != OVERLAP else {}) | {OVERLAP: OVERLAP}
        for start, end, track in each.turns:
            if track not in numbers:
                numbers[track], count = count, count + 1
            turns.append(Turn(start, end, numbers[track]))
            last = last if track == OVERLAP else numbers[track]
    values = np.frombuffer(b"".join(each.vectors for each in stretches), "<f2").astype(np.float32)
    rows = sum(each.voice != OVERLAP for each in turns)
    return turns, values.reshape(rows, len(values) // max(1, rows))
