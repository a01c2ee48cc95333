"""Stage 1's shards: know each file by its contents, measure it, and convert what lhotse could not load whole."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, NamedTuple

from khumbu.audio.files import BadAudio
from khumbu.audio.fingerprint import fingerprints_of
from khumbu.audio.intake import Intake, is_loadable_by_name, is_silent
from khumbu.audio.layout import contents_digest, layout_of
from khumbu.audio.sketch import Sketch
from khumbu.corpora.checked import Checked, contents_of
from khumbu.corpora.corpus import POOL, SETS
from khumbu.corpora.listed import Listed, ListedAudio
from khumbu.corpora.members import Member, bytes_of
from khumbu.corpora.steps.listing import sketches_of
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.stamps import fault_in_outputs
from khumbu.errors import UserError
from khumbu.files import CONVERTED
from khumbu.storage import jsonl, packs

# A longer recording's silence is found cut by cut, by the stage that decodes it.
_LONGEST_TRIED_FOR_SILENCE = 300
_FIRST_USABLE_VERSION = 2


class _Sketches(NamedTuple):
    new: IO[bytes]
    earlier: IO[bytes] | None


def checked_entries(
    root: Path, listing: str, shards: list[tuple[packs.Extent, str]]
) -> Iterator[tuple[Listed, Checked]]:
    for extent, results in shards:
        entries = packs.read(root / listing, extent, Listed)
        yield from zip(entries, jsonl.read(root / results, Checked), strict=True)


def check_shard(job: Job) -> None:
    kind = Listed if job.settings.get("listens") else ListedAudio
    listed, earlier = packs.read(job.path("listing"), job.param("extent", tuple[int, int]), kind), _earlier_results(job)
    with ExitStack() as stack:
        sketches = _open_sketches(job, stack) if kind is Listed else None
        results = (_check(job, item, earlier.get(item.id), sketches) for item in listed)
        jsonl.write(job.output(job.path("results")), results)


def _earlier_results(job: Job) -> dict[str, Checked]:
    stamp = job.stamps.find(job.task.stage, job.task.name)
    if stamp and stamp.version >= _FIRST_USABLE_VERSION and not job.context.force:
        with suppress(UserError, FileNotFoundError):
            return {each.id: each for each in jsonl.read(job.path("results"), Checked) if not each.fault}
    return {}


def _open_sketches(job: Job, stack: ExitStack) -> _Sketches:
    name, stamp = sketches_of(job.param("results", str)), job.stamps.find(job.task.stage, job.task.name)
    is_whole = stamp and name in stamp.outputs and not fault_in_outputs(job.work.root, stamp)
    earlier = stack.enter_context((job.work.root / name).open("rb")) if is_whole else None
    return _Sketches(stack.enter_context(job.output(job.work.root / name).open("wb")), earlier)


def _check(job: Job, item: ListedAudio, earlier: Checked | None, sketches: _Sketches | None) -> Checked:
    if item.path is None:
        return Checked(fault="there is no audio file")
    if not item.size and not item.command:
        return Checked(fault=f"{item.path}: the audio file is {'missing' if item.size is None else 'empty'}")
    path = os.path.join(job.param("folder", str), item.path)
    try:
        if earlier and _still_holds(job, item, earlier):
            checked, path = earlier, str(job.work.root / (earlier.converted or path))
        else:
            checked, path = _measure(job, item, path)
    except BadAudio as fault:
        return Checked(fault=f"{item.command or item.path}{f', {item.id}' if item.member else ''}: {fault}")
    checked.state = item.state
    if sketches and isinstance(item, Listed):
        fingerprints, spans = checked.fingerprints, digest(item.spans)
        if fingerprints and fingerprints.sketch and sketches.earlier and checked.spans_digest == spans:
            sketch = Sketch.read(sketches.earlier, fingerprints.sketch)
        else:
            fingerprints, sketch = fingerprints_of(path, item.spans)
        fingerprints.sketch = sketch.write(sketches.new)
        checked.fingerprints, checked.spans_digest = fingerprints, spans
    job.advance(checked.num_samples / checked.sampling_rate)
    return checked


def _still_holds(job: Job, item: ListedAudio, earlier: Checked) -> bool:
    """A file that was only touched or copied is not converted again, nor its command run again."""
    if earlier.language != item.language:
        return False
    if earlier.state != item.state:
        source = digest([contents_of(item, job.param("folder", str)), item.channel, item.command])
        if not earlier.identity.startswith(source) or not (earlier.converted or is_loadable_by_name(item.path or "")):
            return False
    return not earlier.converted or job.carry_over(earlier.converted)


def _measure(job: Job, item: ListedAudio, path: str) -> tuple[Checked, str]:
    """Also gives the file that holds its samples for now."""
    target = _place_for_conversion(job, item)
    with Intake(item.channel, lambda: job.scratch(target), item.language) as audio:
        if item.command:
            checked = Checked(item.id, contents=contents_of(item, job.param("folder", str)))
            audio.take_output(item.command, path)
        else:
            path = _taken_out(job, item.member, path, target) if item.member else path
            checked = Checked(item.id, contents=(layout := layout_of(path)).digest)
            audio.take(path, layout, name=f"member{item.member.ending}" if item.member else path)
        checked.identity = digest([checked.contents, item.channel, item.command]) + audio.variant
        checked.language, checked.frame_index = item.language, None if audio.why else audio.frame_index
        checked.sampling_rate, checked.num_samples = audio.sampling_rate, audio.num_samples
        try:
            if audio.why:
                checked.num_samples = audio.write_flac(Path(path := str(job.output(target))))
                checked.converted, checked.is_repaired = job.work.relative(target), audio.is_repaired
                checked.note = f"{audio.why}, converted into data/audio"
            elif item.member:
                target = target.with_suffix(item.member.ending)
                checked.converted, checked.note = job.work.relative(target), "recordings unpacked into data/audio"
                os.replace(path, path := str(job.output(target)))
            if item.command:  # which may read more than the files that it names, or draw on chance
                checked.identity += contents_digest(path)[:16]
            if checked.num_samples <= _LONGEST_TRIED_FOR_SILENCE * checked.sampling_rate:
                checked.is_silent = is_silent(path)
        except BadAudio:
            if audio.why or item.member:
                job.withdraw(target)
            raise
    return checked, path


def _taken_out(job: Job, member: Member, container: str, target: Path) -> str:
    if not (data := bytes_of(container, member)):
        raise BadAudio("its audio is empty")
    (path := job.scratch(target)).write_bytes(data)
    return str(path)


def _place_for_conversion(job: Job, item: ListedAudio) -> Path:
    """A file stays where manifests already look for it."""
    part, name = job.param("set", str), f"{re.sub(r'[^A-Za-z0-9_-]', '_', item.id)[-80:]}-{digest(item.id)[:12]}.flac"
    folders = (str(CONVERTED(job.work, each)) for each in (part, *(SETS if part == POOL else ())))
    places = [Path(folder.removesuffix("_"), name) for folder in folders]
    return next(filter(Path.exists, places), places[0])
