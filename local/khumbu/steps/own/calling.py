"""A shard of a `@per_cut` step: calling the user's function on each cut, and storing what it gives."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from typing import Any

import msgspec
import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.clips import clips
from khumbu.audio.files import BadAudio
from khumbu.code.folders import OwnCodeError, blamed
from khumbu.code.reference import DECLARED, Reference
from khumbu.engine.job import Job
from khumbu.errors import Dropped, Rejected
from khumbu.manifests import Cut, resampled
from khumbu.steps.devices import device_for
from khumbu.steps.index import Row, ShardFiles, StoredFeatures, StoredField, index_output, with_fields
from khumbu.steps.own.arguments import arguments_of, taken_by
from khumbu.steps.shards import cuts_of
from khumbu.storage import jsonl
from khumbu.storage.archives import Hdf5Archive

_WINDOW_SECONDS = 0.25  # that frames may fall short by, where the audio is not padded


def call_on_shard(job: Job) -> None:
    reference = job.param("function", Reference)
    stage = getattr(target := reference.load(), DECLARED)
    device = device_for(job, "if there is one" if "device" in stage.special else "never").name
    function = _ready(reference, msgspec.json.encode([job.task.params["typed"], job.task.params["borrowed"]]), device)
    features = job.param("features", StoredFeatures) if job.task.params["features"] else None
    rate = features.sampling_rate if features else stage.rate
    attach = features.attacher(job, 0) if features else lambda cut: resampled(cut, rate or cut.sampling_rate)
    attach = with_fields(job, job.param("fields", list[StoredField]), 0, attach)
    archives: list[Hdf5Archive] = []

    def row_of(cut: Cut, audio: Iterator[Floats] | None) -> Row:
        name = cut.id
        samples = [np.concatenate(list(audio))] if audio else []
        shown = _as_lhotses(attach(cut)) if stage.reads_the_cut else attach(cut)
        try:
            result = _plain(function(shown, *samples), stage.frame_shift)
            if stage.frame_shift and result is not None:
                _require_frames(len(result), stage.frame_shift, cut.duration)
        except (Rejected, BadAudio):
            raise
        except _Unfit as why:
            place = f"{inspect.getfile(target)}:{inspect.getsourcelines(target)[1]}"
            raise OwnCodeError(f"{place}, on the cut {name}: {stage.info.name} gave {why}.") from None
        except (Exception, SystemExit) as error:
            raise blamed(error, f"on the cut {name}")  # noqa: B904
        if not isinstance(result, np.ndarray):
            return Row(name, value=result)
        if not archives:
            archive = job.work.root / str(job.param("files", ShardFiles).archive)
            archives.append(stack.enter_context(closing(Hdf5Archive(job.output(archive)))))
        return Row(name, *archives[0].write(name, [result]))

    with ExitStack() as stack, jsonl.Writer(index_output(job)) as rows:
        for cut, audio in with_audio(cuts_of(job), rate) if stage.takes_samples else _without(cuts_of(job)):
            name, file = cut.id, cut.recording.sources[0].source.rpartition("/")[2]
            try:
                rows.write(row_of(cut, audio))
            except Dropped as rule:
                rows.write(Row(name, dropped=str(rule) or f"by {stage.info.name}"))
            except Rejected as fault:
                rows.write(Row(name, fault=str(fault) or f"by {stage.info.name}"))
            except BadAudio as fault:
                rows.write(Row(name, fault=f"{file}: {fault}"))
            job.advance(cut.duration)
    job.uses.clear()  # they were read, not pointed to


@lru_cache(maxsize=1)
def _ready(reference: Reference, encoded: bytes, device: str) -> Callable[..., Any]:
    """So a worker makes an instance, and loads its model, once."""
    target = reference.load()
    arguments = arguments_of(stage := getattr(target, DECLARED), *msgspec.json.decode(encoded))
    arguments |= {"device": device} if "device" in stage.special else {}
    if isinstance(target, type):
        instance: Any = object.__new__(target)
        vars(instance).update({name: value for name, value in arguments.items() if hasattr(target, name)})
        instance.__init__(**taken_by(instance.__init__, arguments))
        target = instance
    return partial(target, **taken_by(target, arguments))


def with_audio(cuts: list[Cut], rate: int | None) -> Iterator[tuple[Cut, Iterator[Floats] | None]]:
    for own_rate, alike in itertools.groupby(cuts, lambda cut: rate or cut.sampling_rate):
        with closing(clips(alike, own_rate)) as decoded:
            yield from ((clip.cut, clip.blocks) for clip in decoded)


def _without(cuts: list[Cut]) -> Iterator[tuple[Cut, Iterator[Floats] | None]]:
    return ((cut, None) for cut in cuts)


def _as_lhotses(cut: Cut) -> Any:
    from lhotse.cut.set import deserialize_cut  # takes seconds, so only for a function that needs it

    return deserialize_cut(msgspec.json.decode(jsonl.encode(cut)))


class _Unfit(Exception):
    pass


def _require_frames(rows: int, frame_shift: float, seconds: float) -> None:
    """Otherwise lhotse would cut the array in the wrong places."""
    if abs(rows * frame_shift - seconds) > _WINDOW_SECONDS + 2 * frame_shift:
        raise _Unfit(f"{rows} rows for {seconds:g} s, where frame_shift asks for about {seconds / frame_shift:.0f}")


def _plain(result: Any, frame_shift: float | None = None, is_inside: bool = False) -> Any:
    """An array of numbers, or what JSON holds."""
    if hasattr(result, "detach"):
        result = result.detach().cpu().numpy()
    if isinstance(result, np.ndarray) and result.ndim and not is_inside:
        if result.dtype.kind not in "biufc":
            raise _Unfit(f"an array of {result.dtype}, which is no kind of number")
        return result
    if frame_shift and result is not None:
        raise _Unfit(f"a {type(result).__name__}, where frame_shift asks for an array")
    if isinstance(result, np.ndarray | np.generic):
        result = result.tolist()
    if isinstance(result, float) and not math.isfinite(result):
        raise Rejected(f"its result {'holds' if is_inside else 'is'} {result}")
    if isinstance(result, list | tuple):
        return [_plain(each, is_inside=True) for each in result]
    if isinstance(result, dict):
        return {str(name): _plain(each, is_inside=True) for name, each in result.items()}
    if not isinstance(result, int | float | str | None):
        raise _Unfit(f"a {type(result).__name__}, and not a number, a string, an array, a list, a dict or None")
    return result
