"""Running an extractor over a shard's cuts. A new feature needs only the extractor."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.audio.clips import LONGEST_HELD_SECONDS, Clip, clips
from khumbu.audio.files import BadAudio
from khumbu.audio.levels import Silence
from khumbu.audio.read_ahead import clips_ahead
from khumbu.cuts.shards import cuts_of
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.features.index import Row
from khumbu.features.plan import ShardFiles
from khumbu.features.usage import Usage
from khumbu.hardware import thread_count
from khumbu.manifests import Cut
from khumbu.models.device import Device
from khumbu.storage import jsonl
from khumbu.storage.archives import Archive

Store = Callable[[Cut, Iterable[Array]], Row]
_DECODING_THREADS = 2, 6  # the least and the most, for one GPU


class Extractor(ABC):
    """Frames from samples. A clip's frames must depend on that clip alone."""

    sampling_rate: int
    min_samples: int
    device = Device()
    batch_seconds = 0.0  # the most audio that it gains from taking at once

    @abstractmethod
    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        """The frames of one clip of any length, in pieces, holding only a bounded part of it."""

    def batch(self, waves: list[Floats]) -> list[Array]:
        """Override, with `batch_seconds`, where several clips go faster together."""
        return [self(wave) for wave in waves]

    def __call__(self, samples: Floats) -> Array:
        return np.concatenate(list(self.stream([samples])))


class Converted(Extractor):
    """Another extractor's frames, each passed through a function."""

    def __init__(self, source: Extractor, convert: Callable[[Array], Array]) -> None:
        self._source, self._convert = source, convert
        self.sampling_rate, self.min_samples, self.device = source.sampling_rate, source.min_samples, source.device
        self.batch_seconds = source.batch_seconds

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        return map(self._convert, self._source.stream(blocks))

    def batch(self, waves: list[Floats]) -> list[Array]:
        frames = self._source.batch(waves)
        return np.split(self._convert(np.concatenate(frames)), np.cumsum(list(map(len, frames[:-1])), dtype=int))


def extract_to_archive(job: Job, extractor: Extractor, archive_class: type[Archive]) -> None:
    files, usage = job.param("files", ShardFiles), Usage()

    def counted(pieces: Iterable[Array]) -> Iterator[Array]:
        for piece in pieces:
            if piece.dtype.kind != "f":
                usage.count(piece)
            yield piece

    with closing(archive_class(job.output(job.work.root / str(files.archive)))) as archive:
        extract_shard(
            job, cuts_of(job), extractor, lambda cut, pieces: Row(cut.id, *archive.write(cut.id, counted(pieces)))
        )
    if usage.counts.size:
        usage.save(job.output(job.work.root / files.usage))


def extract_shard(job: Job, cuts: Iterable[Cut], extractor: Extractor, store: Store) -> None:
    index = job.output(job.work.root / job.param("files", ShardFiles).index)
    jsonl.write(index, extract(cuts, extractor, store, job.advance, job.context.batch_duration))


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
