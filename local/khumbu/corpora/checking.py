"""Stage 1's shards: measure each file, and convert those that lhotse could not load as mono audio."""

import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import msgspec

from khumbu.audio import convert
from khumbu.audio.files import BadAudio, UnknownFormat
from khumbu.audio.probe import probe
from khumbu.corpora.listing import ListedAudio
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.storage import jsonl, packs


class Checked(msgspec.Struct, omit_defaults=True, gc=False):
    """A line for each listed recording, in the same order."""

    sampling_rate: int = 0
    num_samples: int = 0
    identity: str = ""  # changes when the audio does; later stages' stamps rest on it
    converted: str | None = None  # relative to the work directory
    note: str | None = None
    fault: str | None = None


def check_shard(job: Job) -> None:
    listed = packs.read(job.path("listing"), job.param("extent", tuple[int, int]), ListedAudio)
    jsonl.write(job.output(job.path("results")), (_check(job, item) for item in listed))


def _check(job: Job, item: ListedAudio) -> Checked:
    if item.path is None:
        return Checked(fault="there is no audio file")
    if not item.size and not item.command:
        return Checked(fault=f"{item.path}: the audio file is {'missing' if item.size is None else 'empty'}")
    try:
        checked = _measure(job, item, os.path.join(job.param("folder", str), item.path))
    except BadAudio as fault:
        return Checked(fault=f"{item.command or item.path}: {fault}")
    checked.identity = digest(item)
    job.advance(checked.num_samples / checked.sampling_rate)
    return checked


def _measure(job: Job, item: ListedAudio, path: str) -> Checked:
    safe_name = re.sub(r"[^A-Za-z0-9_-]", "_", item.id)[-80:]
    target = job.work.converted_audio(job.param("set", str)) / f"{safe_name}-{digest(item.id)[:12]}.flac"
    with ExitStack() as stack:

        def scratch() -> Path:
            stack.callback((temporary := job.scratch(target)).unlink, missing_ok=True)
            return temporary

        why = None
        if item.command:
            convert.run_command(item.command, path, output := scratch())
            path, why = str(output), "commands' outputs"
        try:
            found = probe(path)
        except BadAudio as fault:
            why = _make_readable(path, readable := scratch(), fault)
            found = probe(path := str(readable))
        if not (why := why or found.needs_conversion):
            return Checked(found.sampling_rate, found.num_samples)
        return _convert(job, path, item.channel, target, why)


def _make_readable(path: str, readable: Path, fault: BadAudio) -> str:
    """Gives the reason for converting, or raises `fault` if nothing helps."""
    if convert.open_ended_copy(path, readable):
        return "files that declare no exact length"
    if not isinstance(fault, UnknownFormat):
        raise fault
    if not shutil.which("ffmpeg"):
        raise BadAudio(f"{fault}; if the file is sound, install ffmpeg and rerun stage 1 with --force")
    convert.decode_with_ffmpeg(path, readable)
    return "files that only ffmpeg reads"


def _convert(job: Job, source: str, channel: int | None, target: Path, why: str) -> Checked:
    try:
        rate, length = convert.to_mono_flac(source, channel, job.output(target))
    except BadAudio:
        job.withdraw(target)
        raise
    return Checked(rate, length, converted=job.work.relative(target), note=f"{why}, converted into data/audio")
