"""Running an extractor over a shard's cuts. A new feature needs only the extractor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import numpy as np

from khumbu.arrays import Array, Floats
from khumbu.audio.clips import LONGEST_HELD_SECONDS, clips
from khumbu.audio.files import BadAudio
from khumbu.cuts.shards import cuts_of
from khumbu.engine.job import Job
from khumbu.features.index import Row
from khumbu.features.plan import ShardFiles
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.storage.archives import Archive

Store = Callable[[Cut, Iterable[Array]], Row]


class Extractor(ABC):
    """Frames from samples. A clip's frames must depend on that clip alone."""

    sampling_rate: int
    min_samples: int
    batch_size = 1

    @abstractmethod
    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        """The frames of one clip of any length, in pieces, holding only a bounded part of it."""

    def batch(self, waves: list[Floats]) -> list[Array]:
        """Override, with `batch_size`, where several clips go faster together."""
        return [self(wave) for wave in waves]

    def __call__(self, samples: Floats) -> Array:
        return np.concatenate(list(self.stream([samples])))


def extract_to_archive(job: Job, extractor: Extractor, archive_class: type[Archive]) -> None:
    files = job.param("files", ShardFiles)
    with closing(archive_class(job.output(job.work.root / str(files.archive)))) as archive:
        extract_shard(job, cuts_of(job), extractor, lambda cut, pieces: Row(cut.id, *archive.write(cut.id, pieces)))


def extract_shard(job: Job, cuts: Iterable[Cut], extractor: Extractor, store: Store) -> None:
    index = job.output(job.work.root / job.param("files", ShardFiles).index)
    jsonl.write(index, extract(cuts, extractor, store, job.advance))


def extract(cuts: Iterable[Cut], extractor: Extractor, store: Store, advance: Callable[[float], None]) -> Iterator[Row]:
    """A row for every cut: what `store` makes of its frames, or its fault."""
    rate = extractor.sampling_rate
    waiting: list[tuple[Cut, Floats]] = []

    def counted(blocks: Iterable[Floats]) -> Iterator[Floats]:
        for block in blocks:
            yield block
            advance(len(block) / rate)

    def flush() -> Iterator[Row]:
        for (cut, _), frames in zip(waiting, extractor.batch([wave for _, wave in waiting]), strict=True):
            advance(cut.duration)
            yield store(cut, [frames])
        waiting.clear()

    for cut, length, blocks in clips(cuts, rate):
        try:
            if length < extractor.min_samples:
                raise BadAudio(f"too short: {length} samples, and a frame takes {extractor.min_samples}")
            if extractor.batch_size == 1 or cut.duration > LONGEST_HELD_SECONDS:
                yield store(cut, extractor.stream(counted(blocks)))
                continue
            waiting.append((cut, np.concatenate(list(blocks))))
        except BadAudio as fault:
            yield Row(cut.id, fault=f"{cut.recording.sources[0].source.rpartition('/')[2]}: {fault}")
        if len(waiting) == extractor.batch_size or sum(cut.duration for cut, _ in waiting) > LONGEST_HELD_SECONDS:
            yield from flush()
    if waiting:
        yield from flush()
