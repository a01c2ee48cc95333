"""A few cuts' codes turned back into audio: for the report's players, and for the teacher to tell what is lost."""

from pathlib import Path

import numpy as np
import soundfile
from msgspec.structs import replace

from khumbu.codecs.table import CODECS
from khumbu.digests import rank
from khumbu.engine.job import Job
from khumbu.errors import Rejected
from khumbu.features.loading import load_samples
from khumbu.manifests import Cut, mono_recording, to_samples, without_context
from khumbu.storage import jsonl
from khumbu.storage.archives import load_array
from khumbu.table.calls import made_for
from khumbu.table.columns import ShardFiles, rows_of
from khumbu.table.layout import CutSource
from khumbu.teachers.scoring import words_of
from khumbu.text.scoring import Score, words_by_rules

LISTING = "cuts.jsonl.gz"
_LONGEST_SECONDS = 30


def decode_sample(job: Job) -> None:
    decoder, rate = CODECS[job.settings["codec"]].decoder, job.param("rate", int)
    assert decoder
    decode, left, chosen = decoder(job.path("model")), job.settings["round_trip_seconds"], list[Cut]()
    (folder := job.output(job.path("folder"))).mkdir()
    for source, files in job.param("shards", list[tuple[CutSource, ShardFiles]]):
        row_of = rows_of(job, files)
        for cut in sorted(source.read(job.work.root), key=lambda cut: rank(cut.id)):
            if left > 0 and cut.duration <= _LONGEST_SECONDS:
                try:
                    row = row_of(cut)
                except Rejected:
                    continue
                samples = np.concatenate(list(decode(load_array(row.archive, row.key))))
                soundfile.write(
                    folder / f"{len(chosen)}.flac", samples[: to_samples(cut.duration, rate)].clip(-1, 1), rate
                )
                chosen.append(cut)
                left -= cut.duration
                job.advance(cut.duration)
    jsonl.write(folder / LISTING, chosen)
    job.facts["decoded"] = len(chosen)
    job.uses.clear()  # they were read, not pointed to


def pairs_in(folder: Path) -> list[tuple[Cut, Cut]]:
    """Each cut, and the same of its decoded audio."""
    pairs = []
    for number, cut in enumerate(jsonl.read(folder / LISTING, Cut)):
        info = soundfile.info(path := str(folder / f"{number}.flac"))
        decoded = mono_recording(cut.id, path, info.samplerate, info.frames)
        own = [replace(each, duration=min(each.duration, decoded.duration - each.start)) for each in cut.supervisions]
        pairs.append((cut, replace(cut, start=0.0, duration=decoded.duration, recording=decoded, supervisions=own)))
    return pairs


def score_round_trip(job: Job) -> None:
    teacher, scores = made_for(job), (Score(), Score())
    words = words_by_rules(**job.param("scoring", dict[str, str]))
    for pair in (pairs := [pair for pair in pairs_in(job.path("folder")) if pair[0].text]):
        for score, cut in zip(scores, pair, strict=True):
            said = words_of(job, cut, [teacher(load_samples(without_context(cut), teacher.sampling_rate))])
            score.add(cut.id, words(cut.text or "", cut.language), words(" ".join(said), cut.language))
            job.advance(cut.duration / 2)
    if pairs:
        job.facts["round_trip"] = [len(pairs), *(score.wer for score in scores)]
