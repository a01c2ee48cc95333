"""The task of a shard of features, codes or indexes: decode its cuts, run an extractor, and store the frames."""

import itertools
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.audio.clips import LONGEST_HELD_SECONDS, Clip, clips
from khumbu.audio.files import BadAudio
from khumbu.audio.levels import Silence
from khumbu.audio.read_ahead import clips_ahead
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.features.extractor import Extractor
from khumbu.features.usage import Usage
from khumbu.hardware import thread_count
from khumbu.manifests import Cut, without_context
from khumbu.models.device import Device
from khumbu.steps.devices import device_for
from khumbu.steps.index import Row, ShardFiles, index_output
from khumbu.steps.parts.reuse import lent_rows
from khumbu.steps.shards import Extraction, cuts_of
from khumbu.storage import jsonl

Store = Callable[[Cut, Iterable[Array]], Row]
_DECODING_THREADS = 2, 6  # the least and the most, for one GPU


def extract_shard(job: Job) -> None:
    files, usage = job.param("files", ShardFiles), Usage()
    open_archive = job.param("extraction", Extraction).archive.load()

    def counted(pieces: Iterable[Array]) -> Iterator[Array]:
        for piece in pieces:
            if piece.dtype.kind != "f":
                usage.count(piece)
            yield piece

    if len(reused := lent_rows(job, cuts := cuts_of(job))) == len(cuts):
        jsonl.write(index_output(job), reused.values())
        job.advance(sum(cut.duration for cut in cuts))
        return
    with closing(open_archive(job.output(job.work.root / str(files.archive)))) as archive:
        write_rows(job, lambda cut, pieces: Row(cut.id, *archive.write(cut.id, counted(pieces))), reused)
    if usage.counts.size:
        usage.save(job.output(job.work.root / files.usage))


def write_rows(job: Job, store: Store, reused: Mapping[str, Row] = {}) -> None:
    cuts = [cut for cut in cuts_of(job) if cut.id not in reused]
    cuts = [cut for cut in cuts if cut.speed != 1] if job.task.params.get("only_copies") else cuts
    cuts = list(map(without_context, cuts)) if job.param("extraction", Extraction).without_context else cuts
    rows = extract(cuts, extractor_of(job), store, job.advance, job.context.batch_duration)
    jsonl.write(index_output(job), itertools.chain(reused.values(), rows))


def extractor_of(job: Job) -> Any:
    extraction = job.param("extraction", Extraction)
    return _loaded(msgspec.json.encode(extraction), device_for(job, extraction.takes_a_gpu))


@lru_cache(maxsize=1)
def _loaded(encoded: bytes, device: Device) -> Any:
    """So a worker loads a model once."""
    return msgspec.json.decode(encoded, type=Extraction).make(device)


def extract(
    cuts: Iterable[Cut], extractor: Extractor, store: Store, advance: Callable[[float], None], batch_seconds: float = 0
) -> Iterator[Row]:
    """A row for every cut: what `store` makes of its frames, or its fault.

    Rows are stored in the order of decoding, so the batches leave no trace in the files.
    """
    rate = extractor.sampling_rate
    silences: dict[str, Silence] = {}

    def stored(cut: Cut, frames: Iterable[Array]) -> Row:
        row = store(cut, frames)
        row.silent = bool(silences.pop(cut.id))
        return row

    batch = _Batch(extractor, batch_seconds, stored, advance)

    def counted(blocks: Iterable[Floats]) -> Iterator[Floats]:
        for block in blocks:
            yield block
            advance(len(block) / rate)

    with closing(_decoded(cuts, extractor, batch.limit)) as decoded:
        for cut, length, blocks in decoded:
            silences[cut.id] = Silence()
            blocks = map(silences[cut.id].add, blocks)
            streamed = cut.duration > min(batch.limit, LONGEST_HELD_SECONDS)
            if streamed or batch.seconds + cut.duration > batch.limit:
                yield from batch.finish()
            try:
                if length < extractor.min_samples:
                    raise BadAudio(f"too short: {length} samples, and a frame takes {extractor.min_samples}")
                if streamed:
                    yield stored(cut, extractor.stream(counted(blocks)))
                else:
                    batch.add(cut, np.concatenate(list(blocks)))
            except BadAudio as fault:
                yield from batch.finish()
                yield Row(cut.id, fault=f"{cut.recording.sources[0].source.rpartition('/')[2]}: {fault}")
            except Exception as error:
                raise _too_big(cut) if _is_out_of_memory(error) else error  # noqa: B904
    yield from batch.finish()


def _decoded(cuts: Iterable[Cut], extractor: Extractor, batch_seconds: float) -> Generator[Clip]:
    if not extractor.device.is_gpu:
        return clips(cuts, extractor.sampling_rate)
    least, most = _DECODING_THREADS
    return clips_ahead(cuts, extractor.sampling_rate, min(most, max(least, thread_count())), 2 * batch_seconds)


class _Batch:
    def __init__(self, extractor: Extractor, limit: float, store: Store, advance: Callable[[float], None]) -> None:
        self._extractor, self._store, self._advance = extractor, store, advance
        self.limit, self.seconds = min(limit, extractor.batch_seconds), 0.0
        self._waiting: list[tuple[Cut, Floats]] = []

    def add(self, cut: Cut, samples: Floats) -> None:
        self._waiting.append((cut, samples))
        self.seconds += cut.duration

    def finish(self) -> Iterator[Row]:
        waiting, self._waiting, self.seconds = self._waiting, [], 0.0
        for (cut, _), frames in zip(waiting, self._run(waiting) if waiting else (), strict=True):
            self._advance(cut.duration)
            yield self._store(cut, [frames])

    def _run(self, clips: list[tuple[Cut, Floats]]) -> list[Array]:
        try:
            return self._extractor.batch([wave for _, wave in clips])
        except Exception as error:
            if not _is_out_of_memory(error):
                raise
        # Only out here has the error let go of the failed attempt's tensors.
        if len(clips) == 1:
            raise _too_big(clips[0][0])
        self.limit = min(self.limit, sum(cut.duration for cut, _ in clips) / 2)
        self._extractor.batch_seconds = self.limit  # for this worker's later shards
        print(f"out of memory; batches now hold at most {self.limit:.1f} s of audio", flush=True)
        return self._run(clips[: len(clips) // 2]) + self._run(clips[len(clips) // 2 :])


def _is_out_of_memory(error: Exception) -> bool:
    torch = sys.modules.get("torch")
    if isinstance(error, MemoryError) or (torch is not None and isinstance(error, torch.OutOfMemoryError)):
        return True
    # cuBLAS, cuDNN, cuFFT and torch's CPU allocator raise plain RuntimeErrors.
    signs = ("ALLOC_FAILED", "out of memory", "can't allocate memory")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)


def _too_big(cut: Cut) -> UserError:
    return UserError(f"memory ran out on {cut.id} ({cut.duration:.1f} s) alone. Use a lower --nj, or another --device.")
