"""Judging the teacher's precisions by what users get: how well the indexes fit the teacher in float32."""

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from khumbu.arrays import Array, Floats, in_pieces
from khumbu.audio.clips import clips
from khumbu.audio.files import BadAudio
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.models.placement import device_for
from khumbu.quantizer.checkpoint import load_checkpoint
from khumbu.quantizer.frames import outlying
from khumbu.quantizer.model import Quantizer
from khumbu.table.calls import Call
from khumbu.table.extractor import Extractor
from khumbu.table.sample import Sample
from khumbu.teachers.targets import search_with

MOST_RISE = 0.02  # of the indexes' error, as a share of that error
_SECONDS, _SECONDS_A_CLIP = 120, 15
# A less precise candidate must save this share of the time, and more seconds than timings vary by.
_LEAST_GAIN, _LEAST_SECONDS_GAINED = 0.1, 0.5


def rise_in_error(exact: Array, reconstruct: Callable[[Array], Array]) -> Callable[[Array], float]:
    """Gives a function of the same frames in another precision. Whisper's few huge frames would flatter it."""
    usual = ~outlying(exact, exact)

    def error(frames: Array) -> float:
        return float(np.square(exact[usual] - reconstruct(frames[usual])).sum(dtype=np.float64)) + 1e-9

    least = error(exact)
    return lambda frames: error(frames) / least - 1


def check_precisions(job: Job) -> None:
    device, calls, names = device_for(job), job.param("calls", dict[str, Call]), job.param("names", list[str])
    search = search_with(job.path("quantizer"), job.param("search", str), device)
    quantizer = Quantizer(load_checkpoint(job.path("quantizer"))[0], None, device)
    waves, frames, seconds = list[Floats](), {}, {}
    for name, call in calls.items():
        teacher = call.make(device)
        if not (waves := waves or _sampled_audio(job, teacher)):
            raise UserError("the teacher's precision cannot be checked, since none of the sampled cuts can be read.")
        teacher.batch(waves[:1])  # which compiles the kernels
        started = time.perf_counter()
        frames[name] = np.concatenate([teacher.batch([wave])[0] for wave in waves])
        seconds[name] = time.perf_counter() - started
        del teacher
    rise = rise_in_error(frames["float32"], lambda each: quantizer.decode(search(each)))
    rises = {name: rise(frames[name]) for name in names}
    found = ", ".join(f"{each:+.2%} in {name}" for name, each in rises.items())
    if not (chosen := fastest_passing(rises, None if device.is_gpu else seconds)):
        raise UserError(
            f"--teacher-precision: on a sample of your audio, the indexes' error rises by {found}, and "
            f"{MOST_RISE:.0%} is the most allowed. Give int16 or float32."
        )
    job.facts |= {"precision": chosen, "finding": f"the teacher runs in {chosen}; the indexes' error is {found}"}


def fastest_passing(rises: dict[str, float], seconds: dict[str, float] | None) -> str:
    """`rises` has the least precise first. Gives an empty string if none passes.

    A GPU is done with the sample too soon to be timed. It has no `seconds`, and less precise is faster there.
    """
    chosen = ""
    for name in (name for name in reversed(rises) if rises[name] <= MOST_RISE):
        if not (chosen and seconds) or (
            seconds[chosen] - seconds[name] > max(_LEAST_GAIN * seconds[chosen], _LEAST_SECONDS_GAINED)
        ):
            chosen = name
    return chosen


def _sampled_audio(job: Job, teacher: Extractor) -> list[Floats]:
    waves, rate = list[Floats](), teacher.sampling_rate
    for clip in clips(job.param("sample", Sample).cuts(job.work.root), rate):
        with suppress(BadAudio):  # its own shard rejects it
            start = next(in_pieces(clip.blocks, _SECONDS_A_CLIP * rate), ())
            waves += [np.array(start)] if len(start) >= teacher.min_samples else []
        if sum(map(len, waves)) >= _SECONDS * rate:
            break
    return waves
