"""Writing a manifest of cuts, in order or shuffled."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.storage.shuffle import shuffled

CUTS_A_PIECE = 50_000


class _Named(msgspec.Struct, gc=False):
    id: str


def write_cuts(job: Job, path: Path, keyed_lines: Iterable[tuple[str, bytes]], expected: int) -> None:
    """Shuffled if the task's settings say so. `expected` is about how many cuts there are."""
    with jsonl.Writer(job.output(path)) as writer:
        if job.settings.get("shuffle"):
            lines = shuffled(keyed_lines, expected, job.settings["seed"], path.parent)
        else:
            lines = (line for _, line in keyed_lines)
        for line in lines:
            writer.write_line(line)


def keyed(cuts: Iterable[Cut]) -> Iterator[tuple[str, bytes]]:
    return ((cut.id, jsonl.encode(cut)) for cut in cuts)


def combine_manifests(job: Job) -> None:
    decode = msgspec.json.Decoder(_Named).decode
    lines = (line for part in job.param("parts", list[str]) for line in jsonl.read_lines(job.work.root / part))
    write_cuts(job, job.path("manifest"), ((decode(line).id, line) for line in lines), job.param("expected", int))
    job.uses.update(job.param("uses", list[str]))


def split_manifest(job: Job) -> None:
    manifest = job.path("manifest")
    lines = enumerate(jsonl.read_lines(manifest))
    for number, piece in itertools.groupby(lines, key=lambda numbered: numbered[0] // CUTS_A_PIECE):
        with jsonl.Writer(job.output(job.work.piece(manifest, job.param("set", str), number))) as writer:
            for _, line in piece:
                writer.write_line(line)
    job.uses.update(job.param("uses", list[str]))
