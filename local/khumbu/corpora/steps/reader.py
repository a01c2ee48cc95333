"""A run's reader of its corpus, and the check that this is still the corpus that the work directory has."""

import dataclasses
import itertools
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from khumbu.corpora.corpus import POOL, Corpus
from khumbu.corpora.custom.set_names import ROLE_WORDS
from khumbu.corpora.files import file_status
from khumbu.corpora.icefall import IcefallManifests
from khumbu.corpora.listed import ListedAudio
from khumbu.corpora.options import Earlier, PartSet, ReadingOptions
from khumbu.corpora.withdrawn import Withdrawn
from khumbu.digests import digest
from khumbu.engine.run import Run
from khumbu.engine.stamps import Stamps
from khumbu.engine.task import code_inputs
from khumbu.errors import UserError
from khumbu.files import DOWNLOADS, LISTING, OVERVIEW, SUPERVISIONS, WITHDRAWN, listings
from khumbu.storage import jsonl
from khumbu.table.columns import Column, rows_in
from khumbu.table.parts import JOINT, require_finished
from khumbu.table.table import Table, latest_cuts, table_stages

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
        values |= {
            "prefix": work.prefix,
            "own": {name: getattr(settings, run.recipe.options[name].key) for name in reader.takes},
        }
        places = DOWNLOADS(work), OVERVIEW(work), SUPERVISIONS(work, "dev")
        withdrawn = Withdrawn() if reader.windows else Withdrawn.read(WITHDRAWN(work))
        earlier = Earlier(*places, division, withdrawn, part_sets(run))
        run.memory[key] = reader(ReadingOptions(**values), earlier)  # type: ignore[arg-type]
    corpus: Corpus = run.memory[key]
    return corpus


def code_input(corpus: Corpus) -> dict[str, str]:
    return code_inputs(corpus.code, corpus.imports)


def division_key(settings: Mapping[str, Any]) -> str:
    """Other fractions or another seed ask for another division, and going back gives the earlier one."""
    return digest([float(settings.get(name, 0)) for name in ("dev_fraction", "test_fraction", "seed")])


def part_sets(run: Run) -> dict[str, PartSet]:
    return {
        f"{part_name}{JOINT}{name}": PartSet(
            role, part.settings.language, partial(_cuts_of, part, name), partial(_left_out, part, name)
        )
        for part_name, part in run.parts.items()
        for role in ROLE_WORDS
        for name in getattr(part.settings, role)
    }


def _cuts_of(part: Run, name: str) -> tuple[Path, str]:
    """As its stage 4 takes them."""
    fbank = part.stage("fbank", (name,))
    require_finished(fbank.unfinished_upstream())
    found = latest_cuts(fbank, "cuts", name)
    assert found
    manifest, stamp = found
    return manifest, digest(
        [
            stamp.digest,
            [each.left_out for each in _later_fields(part, name)],
            [shard.audio(copies=False) for shard in Table(fbank, name, False).shards],
        ]
    )


def _later_fields(part: Run, name: str) -> list[Column]:
    """Of the part's own steps that follow fbank, have run, and have left cuts out."""
    steps = table_stages(part.stage("export", (name,)).extensions("cuts", (name,)))
    steps = [each for each in steps if each.follows("fbank") and each.has_results(name)]
    require_finished([each for each in steps if not each.is_current()])
    return [field for each in steps for field in each.columns(name) if field.left_out]


def _left_out(part: Run, name: str) -> set[str]:
    shards = (files for field in _later_fields(part, name) for files in field.files or ())
    return {row.id for files in shards for row in rows_in(part.work.root, files).values() if row.fault or row.dropped}


_FILES_A_SET = 500


def is_in_a_new_place(run: Run) -> bool:
    if not (given := run.settings.corpus_dir):
        return False
    stamps = (run.stamps.find("manifests", f"{run.work.prefix}_{name}/manifests") for name in run.sets)
    folders = {Path(stamp.facts["folder"]) for stamp in stamps if stamp}  # another --prefix may have had its turn
    is_elsewhere = any(not folder.is_relative_to(given) and folder != given.parent for folder in folders)
    if "corpus_dir" not in run.configuration.chosen and given.is_dir():  # conf.yaml's is not remembered
        return is_elsewhere
    return is_elsewhere or given != run.configuration.remembered.get("corpus_dir")


def require_same_corpus(run: Run) -> None:
    """It is the same if it has at least half of a sample of the files, by name and size."""
    work, corpus = run.work, corpus_of(run)
    has_any_sets = corpus.may_hold_copies or corpus.division()
    found = [path for path in listings(work) if has_any_sets or path in (LISTING(work, name) for name in run.sets)]
    items = (item for path in found for item in itertools.islice(jsonl.read(path, ListedAudio), _FILES_A_SET))
    missing = {
        (item.id, 0) if item.command else (os.path.basename(item.path or ""), item.size) for item in items if item.size
    }
    if not (count := len(missing)):
        return
    corpus.check_on_disk(run.sets)
    sought = {name for name, _ in missing}
    sets = tuple(corpus.sets_on_disk()) if corpus.may_hold_copies else run.sets  # those are all listed, chosen or not
    for entry in (entry for part in corpus.parts(sets) for entry in corpus.kept_entries(part)):
        if entry.command:
            missing.discard((entry.id, 0))
        elif (name := os.path.basename(entry.path or "")) in sought:
            status = file_status(os.path.join(corpus.folder, entry.path or ""))
            missing.discard((name, status.st_size if status else None))
        if 2 * len(missing) <= count:
            return
    raise UserError(
        f"{run.settings.corpus_dir} does not hold the audio that {work.root} was made from. A work directory has one "
        "corpus: give this one another --work-dir, or give --replace-corpus to replace the results that are there."
    )
