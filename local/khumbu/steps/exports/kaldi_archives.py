"""A shard's features as a Kaldi archive of float matrices."""

import struct

from khumbu.engine.job import Job
from khumbu.errors import Rejected
from khumbu.features.frames import HOP, SAMPLING_RATE
from khumbu.features.loading import load_features, supervised_frames
from khumbu.steps.exports.kaldi_folder import as_key
from khumbu.steps.index import Row, ShardFiles, StoredFeatures, index_output
from khumbu.steps.shards import cuts_of
from khumbu.storage import jsonl

_FLOAT_MATRIX = struct.Struct("<5sbibi")  # its tag, then the rows and the columns, each after its size in bytes


def write_archive(job: Job) -> None:
    files, attach = job.param("files", ShardFiles), job.param("features", StoredFeatures).attacher(job, 0)
    with (
        job.output(job.work.root / str(files.archive)).open("wb") as archive,
        jsonl.Writer(index_output(job)) as rows,
    ):
        for cut in cuts_of(job):
            name = cut.id
            try:
                frames = supervised_frames(load_features(attach(cut)), cut, HOP / SAMPLING_RATE)
            except Rejected as fault:
                rows.write(Row(name, fault=str(fault)))
                continue
            archive.write(f"{as_key(name)} ".encode())
            rows.write(Row(name, str(archive.tell()), (len(frames), frames.shape[1])))
            archive.write(_FLOAT_MATRIX.pack(b"\0BFM ", 4, len(frames), 4, frames.shape[1]))
            archive.write(frames.astype("<f4").tobytes())
            job.advance(cut.duration)
    job.uses.clear()  # they were copied, not pointed to
