"""Writing a manifest of cuts, in order or shuffled."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from khumbu.cuts.weighting import weighted
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.storage import jsonl
from khumbu.storage.shuffle import KeyedLines, shuffled

T = TypeVar("T")
CUTS_A_PIECE = 50_000
_CUTS_A_BATCH = 500


class _Named(msgspec.Struct, gc=False):
    id: str


def write_cuts(job: Job, path: Path, batches: Iterable[KeyedLines], expected: int) -> None:
    """Shuffled if the task's settings say so. `expected` is about how many cuts there are."""
    with jsonl.Writer(job.output(path)) as writer:
        if job.settings.get("shuffle"):
            blocks = shuffled(batches, expected, job.settings["seed"], path.parent)
        else:
            blocks = (lines for _, lines in batches)
        for lines in blocks:
            writer.write_text(jsonl.as_text(lines))


def _in_batches(items: Iterable[T]) -> Iterator[list[T]]:
    items = iter(items)
    return iter(lambda: list(itertools.islice(items, _CUTS_A_BATCH)), [])


def keyed(cuts: Iterable[Cut]) -> Iterator[KeyedLines]:
    return (([cut.id for cut in batch], list(map(jsonl.encode, batch))) for batch in _in_batches(cuts))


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
        batches = (([decode(line).id for line in batch], batch) for batch in _in_batches(lines))
    write_cuts(job, job.path("manifest"), batches, job.param("expected", int))
    job.uses.update(job.param("uses", list[str]))


def split_evenly(job: Job) -> None:
    """Into as many pieces as asked for, or as there are cuts."""
    manifest, total = job.path("manifest"), job.param("total", int)
    pieces = min(job.settings["split"], total)
    _split(
        job,
        lambda place: place * pieces // total,
        lambda number: manifest.with_name(manifest.name.replace(".jsonl.gz", f".{number}.jsonl.gz")),
    )


def split_manifest(job: Job) -> None:
    """Where icefall's GigaSpeech data module looks for the pieces of a manifest."""
    manifest = job.path("manifest")
    first = (
        manifest.parent / f"{job.work.prefix}_{job.param('set', str)}_split" / manifest.name.removesuffix("jsonl.gz")
    )
    _split(job, lambda place: place // CUTS_A_PIECE, lambda number: Path(f"{first}{number:08d}.jsonl.gz"))


def _split(job: Job, piece_of: Callable[[int], int], path_of: Callable[[int], Path]) -> None:
    lines = enumerate(jsonl.read_lines(job.path("manifest")))
    for number, piece in itertools.groupby(lines, key=lambda numbered: piece_of(numbered[0])):
        with jsonl.Writer(job.output(path_of(number))) as writer:
            for _, line in piece:
                writer.write_line(line)
    job.uses.update(job.param("uses", list[str]))
