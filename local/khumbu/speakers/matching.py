"""The scores that rest on embeddings: each cut's own, and how well it fits the other cuts of its speaker."""

import itertools
from collections.abc import Iterator

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.digests import rank
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.scores.names import MATCH
from khumbu.speakers.embedding import unit
from khumbu.speakers.listening import embedder_of
from khumbu.speakers.turns import RATE
from khumbu.storage import jsonl
from khumbu.table.columns import Row, ShardFiles, index_output, rows_in
from khumbu.table.extractor import CutFunction
from khumbu.table.layout import CutSource
from khumbu.table.runner import write_rows
from khumbu.table.shards import cuts_of

_SECONDS_A_PIECE, _SAMPLED = 4, 5000
_LEAST_GAP = 2  # times the usual distance to one's own speaker, for a set of a single voice


def embed_shard(job: Job) -> None:
    embed = embedder_of(job.path("speaker_model"))

    def embedding(cut: Cut, samples: Floats) -> Floats:
        pieces = np.array_split(samples, max(1, round(len(samples) / RATE / _SECONDS_A_PIECE)))
        return unit(np.sum(list(map(embed, pieces)), 0))

    write_rows(job, CutFunction(embedding, "samples", RATE))


def _embedded(job: Job, cuts: list[Cut], files: ShardFiles) -> Iterator[tuple[str, int, Floats]]:
    """Of each cut that has a speaker: its id, a key of that speaker, and its embedding."""
    import h5py

    rows = rows_in(job.work.root, files)
    named = [(rows[cut.id], name) for cut in cuts if (name := cut.supervisions[0].speaker) not in (None, "", "N/A")]
    for path in sorted({row.archive for row, _ in named if row.key}):
        with h5py.File(path, locking=False) as archive:
            yield from ((r.id, rank(str(name)), archive[r.key][()]) for r, name in named if r.key and r.archive == path)


def sum_speakers(job: Job) -> None:
    """Also measures the usual cosine of a cut with its own speaker, and with another."""
    sums, counts, sample = dict[int, Floats](), dict[int, int](), list[tuple[int, int, Floats]]()
    for source, files in job.param("shards", list[tuple[CutSource, ShardFiles]]):
        for name, key, vector in _embedded(job, source.read(job.work.root), files):
            sums[key], counts[key] = sums.get(key, 0) + vector, counts.get(key, 0) + 1
            sample.append((rank(name), key, vector))
        sample = sorted(sample, key=lambda each: each[0])[:_SAMPLED]
    width = len(sample[0][2]) if sample else 0
    kind = np.dtype([("key", "<u8"), ("count", "<i8"), ("sum", "<f4", (width,))])
    with job.output(job.path("speakers")).open("wb") as file:
        np.save(file, np.array([(key, counts[key], sums[key]) for key in sorted(sums)], kind))
    own = float(np.median([_cosine(vector, sums[key]) for _, key, vector in sample if counts[key] > 1] or [0]))
    pairs = itertools.pairwise(sample)
    others = [float(vector @ unit(sums[other])) for (_, key, vector), (_, other, _) in pairs if other != key]
    job.facts |= {"own": own, "gap": max(own - float(np.median(others or [1])), min(own, _LEAST_GAP * (1 - own)), 1e-3)}


def _cosine(vector: Floats, total: Floats) -> float:
    """With the speaker's other cuts."""
    return float(vector @ unit(total - vector))


def match_shard(job: Job) -> None:
    """1 is usual for a speaker's own cuts and 0 for a stranger's, whatever the model."""
    speakers: Array = np.load(job.path("speakers"), "r")
    cuts, (own, gap), keys = cuts_of(job), job.param("scale", tuple[float, float]), np.array(speakers["key"])
    found = {
        name: round(1 + (_cosine(vector, speaker["sum"]) - own) / gap, 3)
        for name, key, vector in _embedded(job, cuts, job.param("embeddings", ShardFiles))
        if (speaker := speakers[np.searchsorted(keys, np.uint64(key))])["count"] > 1
    }
    jsonl.write(index_output(job), (Row(cut.id, value={MATCH: found.get(cut.id)}) for cut in cuts))
