"""A run's reader of its corpus."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from khumbu.corpora.corpus import POOL, Corpus
from khumbu.corpora.icefall import IcefallManifests
from khumbu.corpora.options import Earlier, ReadingOptions
from khumbu.digests import digest
from khumbu.engine.inputs import CODE
from khumbu.engine.run import Run
from khumbu.engine.stamps import Stamps
from khumbu.steps.files import DOWNLOADS, OVERVIEW, SUPERVISIONS
from khumbu.steps.parts.sets import part_sets

DIVISION, RECORDING = "division", "earlier_sets"  # stage 1's tasks on the pool
USUAL_SHARED_SECONDS = 1.0  # since neighbouring segments often share a margin
MAKEUP = "makeup"  # a fact: for each set, a digest of its audio
FILES = "corpus_files"  # among a task's inputs


def corpus_of(run: Run) -> Corpus:
    """One reader until the run forgets, so that the corpus's files are looked over once for all checks."""
    key, settings, work = ("corpus", run.work.prefix), run.settings, run.work

    def division() -> tuple[str, bool] | None:
        stamp = Stamps(work).find("manifests", f"{work.prefix}_{POOL}/{DIVISION}")
        return (stamp.inputs[FILES], bool(stamp.facts["sets"].get("dev"))) if stamp else None

    if key not in run.memory:
        # Without a copy of the corpus, fbank manifests made elsewhere say what it holds.
        reader = IcefallManifests if settings.fbank_dir and not settings.corpus_dir else run.recipe.corpus
        values = {each.name: getattr(settings, each.name, None) for each in dataclasses.fields(ReadingOptions)}
        values |= {"prefix": work.prefix, "own": {name: getattr(settings, name) for name in reader.takes}}
        earlier = Earlier(DOWNLOADS(work), OVERVIEW(work), SUPERVISIONS(work, "dev"), division, part_sets(run))
        run.memory[key] = reader(ReadingOptions(**values), earlier)  # type: ignore[arg-type]
    corpus: Corpus = run.memory[key]
    return corpus


def code_input(corpus: Corpus) -> dict[str, str]:
    return {CODE: corpus.code} if corpus.code else {}


def division_key(settings: Mapping[str, Any]) -> str:
    """Other fractions or another seed ask for another division, and going back gives the earlier one."""
    return digest([float(settings.get(name, 0)) for name in ("dev_fraction", "test_fraction", "seed")])
