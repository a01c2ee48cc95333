"""The one runner: it decodes a shard's cuts, batches them, calls a step on each, and stores what that gives."""

import dataclasses
import inspect
import itertools
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from khumbu.arrays import Floats
from khumbu.audio.clips import LONGEST_HELD_SECONDS, Clip, clips
from khumbu.audio.files import BadAudio
from khumbu.audio.levels import Silence
from khumbu.audio.read_ahead import clips_ahead
from khumbu.code.folders import OwnCodeError, blamed
from khumbu.engine.job import Job
from khumbu.errors import Dropped, Rejected, UserError
from khumbu.hardware import thread_count
from khumbu.manifests import Cut, resampled, without_context
from khumbu.storage import jsonl
from khumbu.table.calls import Call, made_for
from khumbu.table.carrying import Carrier
from khumbu.table.columns import Column, Framing, Row, attacher, index_output, with_fields
from khumbu.table.extractor import CutFunction, Extractor
from khumbu.table.parts import reused_rows
from khumbu.table.results import Results, Unfit
from khumbu.table.shards import IDENTITIES, cuts_of
from khumbu.table.stretching import Stretcher

Store = Callable[[Cut, Any], Any]  # gives a cut's row, from its result; an array comes as an iterator of pieces
Computes = Extractor | CutFunction
_DECODING_THREADS = 2, 6  # the least and the most, for one GPU


def extract_shard(job: Job) -> None:
    cuts = [cut for cut in cuts_of(job) if cut.speed != 1 or not job.task.params.get("only_copies")]
    reused = reused_rows(job, cuts)
    for cut in cuts if job.task.params.get("stretched") else ():
        if cut.id not in reused:  # so its original's frames are needed here
            reused.pop(cut.original_id, None)
    job.advance(sum(cut.duration for cut in cuts if cut.id in reused))
    cuts = [cut for cut in cuts if cut.id not in reused]
    if cuts:
        write_rows(job, step_of(job), cuts=cuts, earlier=reused.values())
    else:  # so no model is loaded
        jsonl.write(index_output(job), reused.values())


def step_of(job: Job) -> Computes:
    """The task's call. A user's function is shown each cut with the columns that it reads."""
    step: Computes = made_for(job)
    if isinstance(step, Extractor):
        return step
    declared, function, batch = job.param("call", Call).declared, step.call, step.batch
    columns = job.param("columns", list[Column])
    rate = next((each.frames.sampling_rate for each in columns if isinstance(each.frames, Framing)), step.sampling_rate)
    with_features = attacher(job, columns, 0)
    attach = with_fields(
        job, job.param("fields", list[Column]), 0, lambda cut: with_features(resampled(cut, rate or cut.sampling_rate))
    )

    def shown(cut: Cut) -> Any:
        cut = attach(declared.as_read(replace(cut)))
        return as_lhotses(cut) if declared.reads_the_cut else cut

    return dataclasses.replace(
        step,
        sampling_rate=rate,
        call=lambda cut, *samples: function(shown(cut), *samples),
        batch=batch and (lambda cuts, *waves: batch(list(map(shown, cuts)), *waves)),
    )


def as_lhotses(cut: Cut) -> Any:
    from lhotse.cut.set import deserialize_cut  # takes seconds, so only for a function that needs it

    return deserialize_cut(msgspec.json.decode(jsonl.encode(cut)))


def write_rows(
    job: Job, step: Computes, store: Store | None = None, cuts: list[Cut] | None = None, earlier: Iterable[Row] = ()
) -> None:
    """Writes the shard's index. By default an array goes into the shard's archive, and any other result in its row."""
    cuts = cuts_of(job) if cuts is None else cuts
    cuts = list(map(without_context, cuts)) if job.task.params.get("without_context") else cuts
    with closing(Results(job)) as results:
        compute = partial(extract, advance=job.advance, batch_seconds=job.context.batch_duration, name=job.stage)
        stretcher, store = None, store or results.store
        if (frame_shift := job.task.params.get("stretched")) and isinstance(step, Extractor):
            stretcher = Stretcher(cuts, step, frame_shift, store)
            cuts, store = stretcher.computed, stretcher.store
        if IDENTITIES in job.task.params:
            store = (carrier := Carrier(job)).noting(store)
            compute = partial(compute, earlier=partial(carrier.earlier, store))
        rows = compute(cuts, step, store)
        rows = stretcher.with_copies(rows, job.advance) if stretcher else rows
        try:
            jsonl.write(index_output(job), itertools.chain(earlier, rows))
        except Unfit as why:
            target = job.param("call", Call).function.load()
            raise OwnCodeError(f"{inspect.getfile(target)}:{inspect.getsourcelines(target)[1]}, {why}.") from None
    job.uses.clear()  # they were read, not pointed to


def extract(
    cuts: Iterable[Cut],
    step: Computes,
    store: Store,
    advance: Callable[[float], None],
    batch_seconds: float = 0,
    name: str = "its step",
    earlier: Callable[[Cut], Callable[[], Row] | None] = lambda cut: None,
) -> Iterator[Any]:
    """A row for every cut, in the order of decoding, so that the batches leave no trace in the files."""
    runner = _Runner(step, store, advance, min(batch_seconds, step.batch_seconds), name)
    if isinstance(step, CutFunction) and step.takes == "nothing":
        decoded: Generator[Clip] = (Clip(cut, 1, iter(())) for cut in cuts)
    elif step.device.is_gpu:
        threads = min(max(_DECODING_THREADS[0], thread_count()), _DECODING_THREADS[1])
        decoded = clips_ahead(cuts, step.sampling_rate, threads, 2 * runner.limit)
    else:
        decoded = clips(cuts, step.sampling_rate)
    with closing(decoded):
        for clip in decoded:
            if carry := earlier(clip.cut):
                yield from runner.finish()
                yield carry()
                advance(clip.cut.duration)
            else:
                yield from runner.take(clip)
    yield from runner.finish()


class _Runner:
    def __init__(self, step: Computes, store: Store, advance: Callable[[float], None], limit: float, name: str) -> None:
        self._step, self._store, self._advance, self.limit, self._name = step, store, advance, limit, name
        self._waiting: list[tuple[Cut, list[Floats]]] = []
        self._silences: dict[str, Silence] = {}

    def take(self, clip: Clip) -> Iterator[Any]:
        cut, step = clip.cut, self._step
        is_alone = cut.duration > min(self.limit, LONGEST_HELD_SECONDS)
        if is_alone or cut.duration + sum(each.duration for each, _ in self._waiting) > self.limit:
            yield from self.finish()
        if isinstance(step, Extractor):
            self._silences[cut.id] = Silence()
            clip = clip._replace(blocks=map(self._silences[cut.id].add, clip.blocks))
        try:
            if isinstance(step, Extractor) and clip.num_samples < step.min_samples:
                raise BadAudio(f"too short: {clip.num_samples} samples, and a frame takes {step.min_samples}")
            if not is_alone:
                self._waiting.append((cut, self._samples(clip.blocks)))
                return
        except BadAudio as fault:
            yield from self.finish()
            yield self._left_out(cut, fault)
            return
        if cut.duration > LONGEST_HELD_SECONDS and (isinstance(step, Extractor) or step.takes != "nothing"):
            yield self._row(cut, partial(self._alone, clip._replace(blocks=self._counted(clip))), 0)
        else:
            yield self._row(cut, partial(self._alone, clip), cut.duration)

    def finish(self) -> Iterator[Any]:
        waiting, self._waiting = self._waiting, []
        yield from self._rows(waiting) if waiting else ()

    def _samples(self, blocks: Iterator[Floats]) -> list[Floats]:
        return [np.concatenate(found)] if (found := list(blocks)) else []

    def _counted(self, clip: Clip) -> Iterator[Floats]:
        for block in clip.blocks:
            yield block
            self._advance(clip.cut.duration * len(block) / clip.num_samples)

    def _alone(self, clip: Clip) -> Any:
        if isinstance(step := self._step, Extractor):
            return step.stream(clip.blocks)
        return step.call(clip.cut, *([clip] if step.takes == "clip" else self._samples(clip.blocks)))

    def _rows(self, batch: list[tuple[Cut, list[Floats]]]) -> Iterator[Any]:
        """A batch that fails is halved, until it fits in memory or the cut that it rejects is alone."""
        step, cuts, waves = self._step, [cut for cut, _ in batch], [wave for _, own in batch for wave in own]

        def results() -> list[Any]:
            if isinstance(step, Extractor):
                return [iter([each]) for each in step.batch(waves)]
            assert step.batch
            return list(step.batch(cuts, *([waves] if waves else [])))

        if len(batch) == 1:
            yield self._row(cuts[0], lambda: results()[0], cuts[0].duration)
            return
        try:
            found = results()
        except Exception as error:
            found = None
            if not (_is_out_of_memory(error) or isinstance(error, Rejected)):
                raise blamed(error, f"on the batch from {cuts[0].id} to {cuts[-1].id}")  # noqa: B904
            if not isinstance(error, Rejected):
                step.batch_seconds = self.limit = min(self.limit, sum(cut.duration for cut in cuts) / 2)
                print(f"out of memory; batches now hold at most {self.limit:.1f} s of audio", flush=True)
        if found is None:  # only out here has the error let go of the failed attempt's tensors
            yield from itertools.chain(self._rows(batch[: len(batch) // 2]), self._rows(batch[len(batch) // 2 :]))
            return
        if len(found) != len(cuts):
            raise Unfit(f"on a batch of {len(cuts)} cuts: {self._name} gave {len(found)} results")
        for cut, result in zip(cuts, found, strict=True):
            yield self._row(cut, lambda: result, cut.duration)  # noqa: B023

    def _row(self, cut: Cut, compute: Callable[[], Any], seconds: float) -> Any:
        try:
            row = self._store(cut, compute())
        except (Rejected, BadAudio) as why:
            return self._left_out(cut, why)
        except Unfit as why:
            raise Unfit(f"on the cut {cut.id}: {self._name} gave {why}") from None
        except (Exception, SystemExit) as error:
            raise _too_big(cut) if _is_out_of_memory(error) else blamed(error, f"on the cut {cut.id}")  # noqa: B904
        finally:
            self._advance(seconds)
        if self._silences.pop(cut.id, None):
            row.silent = True
        return row

    def _left_out(self, cut: Cut, why: Exception) -> Row:
        if isinstance(why, BadAudio):
            return Row(cut.id, fault=f"{cut.recording.sources[0].source.rpartition('/')[2]}: {why}")
        reason = str(why) or f"by {self._name}"
        return Row(cut.id, dropped=reason) if isinstance(why, Dropped) else Row(cut.id, fault=reason)


def _is_out_of_memory(error: BaseException) -> bool:
    torch = sys.modules.get("torch")
    if isinstance(error, MemoryError) or (torch is not None and isinstance(error, torch.OutOfMemoryError)):
        return True
    # cuBLAS, cuDNN, cuFFT and torch's CPU allocator raise plain RuntimeErrors.
    signs = ("ALLOC_FAILED", "out of memory", "can't allocate memory")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)


def _too_big(cut: Cut) -> UserError:
    return UserError(f"memory ran out on {cut.id} ({cut.duration:.1f} s) alone. Use a lower --nj, or another --device.")
