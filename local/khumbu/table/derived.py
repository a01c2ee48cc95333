"""Manifests that are made of others: several as one, and one in pieces."""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.sections import ByteRange, sections_of
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp, Written
from khumbu.engine.task import Step, Task
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.storage.shuffle import KeyedLines
from khumbu.table.joining import in_batches, keyed, write_cuts
from khumbu.table.parts import weights_of, weights_setting
from khumbu.table.weighting import weighted

ALL_SHUFFLED = "train-all-shuf"
_TRAINING_PARTS = ("train-clean-100", "train-clean-360", "train-other-500")


def combining_task(stage: Stage, name: str, parts: dict[Path, Stamp], manifest: Path, settings: dict[str, Any]) -> Task:
    """Manifests, each with its stamp, as one. It is shuffled unless `settings` has shuffle false."""
    return stage.task(
        name,
        manifest.name.removesuffix(".jsonl.gz"),
        combine_manifests,
        settings={"shuffle": True} | settings | stage.pick("seed"),
        inputs={"parts": digest([stamp.digest for stamp in parts.values()])},
        params={
            "parts": [stage.work.relative(path) for path in parts],
            "manifest": manifest,
            "expected": sum(stamp.given.utterances for stamp in parts.values()),
            "uses": [file for stamp in parts.values() for file in stamp.uses],
        },
    )


def unions_of(stage: Stage) -> dict[str, tuple[str, ...]]:
    """A combined corpus's sets by their roles; or icefall's `train-all-shuf` of LibriSpeech's training parts."""
    if not stage.run.parts:
        return {ALL_SHUFFLED: _TRAINING_PARTS}
    return {role: getattr(stage.settings, f"{role}_sets") for role in ("train", "dev", "test")}


def unions_step(stage: Stage, variant: str, manifest_of: Callable[[str], Path]) -> Step:
    """Each is made where this run has all its sets."""
    tasks = []
    for union, sets in unions_of(stage).items():
        name, *part_names = (f"{variant}/{stage.key(part)}/manifest".lstrip("/") for part in (union, *sets))
        found = (stage.stamps.find(stage.info.name, part) for part in part_names)
        parts = {manifest_of(part): stamp for part, stamp in zip(sets, found, strict=True) if stamp}
        settings = next((stamp.settings for stamp in parts.values()), {}) | weights_setting(weights_of(stage, sets))
        is_training = union not in ("dev", "test")
        task = combining_task(stage, name, parts, manifest_of(union), settings | {"shuffle": is_training})
        is_whole = 0 < len(parts) == len(sets) and set(sets) <= set(stage.train_sets if is_training else stage.sets)
        tasks.append((task, is_whole))
    return derived_step(stage, tasks)


def derived_step(stage: Stage, tasks: list[tuple[Task, bool]]) -> Step:
    """Each with whether it is asked for. One that is not may stay only while it matches its sources."""
    unasked = ((task, stage.stamps.find(task.stage, task.name)) for task, asked in tasks if not asked)
    withdrawn = tuple(task.name for task, stamp in unasked if stamp and stamp.inputs != task.inputs)
    return Step([task for task, asked in tasks if asked], on_driver=True, withdrawn=withdrawn)


def pieces_step(stage: Stage, joins: list[Task], manifest_of: Callable[[str], Path]) -> Step:
    """The manifests of --split-sets again, in numbered pieces."""
    tasks = [
        stage.task(
            f"{join.group}/pieces",
            join.label,
            split_manifest,
            settings=join.settings,
            inputs={"manifest": stage.stamps.of(join).digest},
            params={"set": join.label, "manifest": manifest_of(join.label), "join": join.name},
        )
        for join in joins
    ]
    asked = set(stage.settings.split_sets) & set(stage.train_sets)
    return derived_step(stage, [(task, task.label in asked) for task in tasks])


CUTS_A_PIECE = 50_000


class _Named(msgspec.Struct, gc=False):
    id: str


def combine_manifests(job: Job) -> None:
    decode = msgspec.json.Decoder(_Named).decode
    paths = [job.work.root / part for part in job.param("parts", list[str])]
    batches: Iterator[KeyedLines]
    if weights := job.settings.get("weights"):
        cuts = (
            weighted(jsonl.read(path, Cut), w, job.settings["seed"]) for path, w in zip(paths, weights, strict=True)
        )
        batches = keyed(itertools.chain.from_iterable(cuts))
    else:
        lines = (line for path in paths for line in jsonl.read_lines(path))
        batches = (([decode(line).id for line in batch], batch) for batch in in_batches(lines))
    write_cuts(job, job.path("manifest"), batches, job.param("expected", int))
    job.uses.update(job.param("uses", list[str]))


def split_evenly(job: Job) -> None:
    """Into as many pieces as asked for, or as there are cuts."""
    manifest, total = job.path("manifest"), job.param("total", int)
    pieces, lines = min(job.settings["split"], total), jsonl.read_lines(manifest)
    for number, piece in itertools.groupby(enumerate(lines), key=lambda numbered: numbered[0] * pieces // total):
        path = manifest.with_name(manifest.name.replace(".jsonl.gz", f".{number}.jsonl.gz"))
        jsonl.write_blocks(job.output(path), in_batches(line for _, line in piece))
    job.uses.update(job.param("uses", list[str]))


def split_manifest(job: Job) -> None:
    """Where icefall's GigaSpeech data module looks for the pieces of a manifest. A piece that is the same stays."""
    manifest, stamp = job.path("manifest"), job.stamps.get(job.stage, job.param("join", str))
    first = (
        f"{manifest.parent}/{job.work.prefix}_{job.param('set', str)}_split/{manifest.name.removesuffix('jsonl.gz')}"
    )
    whole = stamp.outputs[name := job.work.relative(manifest)]
    sections = [(each.ranges[name], each.counts.kept.utterances) for each in sections_of(stamp)]
    ranges, sizes = zip(*sections or [(ByteRange(0, whole.size, whole.checksum), stamp.given.utterances)], strict=True)
    starts, earlier = [0, *itertools.accumulate(sizes)], job.earlier_result()
    kept = earlier.facts.get("pieces", {}) if earlier and earlier.version == job.task.version else {}
    job.facts["pieces"], lines = {}, None
    for number, start in enumerate(range(0, starts[-1], CUTS_A_PIECE)):
        low, high = bisect_right(starts, start) - 1, bisect_left(starts, start + CUTS_A_PIECE)
        path = Path(f"{first}{number:08d}.jsonl.gz")
        key = digest([start - starts[low], CUTS_A_PIECE, [each.checksum for each in ranges[low:high]]])
        job.facts["pieces"][own := job.work.relative(path)] = key
        if kept.get(own) == key and earlier and path.is_file() and Written.of(path) == earlier.outputs[own]:
            job.carry_over(own)
            lines = None
            continue
        if lines is None:
            rest = jsonl.read_lines(manifest, (ranges[low].offset, whole.size))
            lines = itertools.islice(rest, start - starts[low], None)
        jsonl.write_blocks(job.output(path), in_batches(itertools.islice(lines, CUTS_A_PIECE)))
    job.uses.update(stamp.uses)
