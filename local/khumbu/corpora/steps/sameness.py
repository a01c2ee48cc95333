"""Whether a folder holds the corpus that a work directory was made from, moved or copied, and not another."""

import itertools
import os
from pathlib import Path

from khumbu.corpora.files import file_status
from khumbu.corpora.listed import ListedAudio
from khumbu.corpora.steps.reader import corpus_of
from khumbu.engine.run import Run
from khumbu.errors import UserError
from khumbu.files import LISTING, listings
from khumbu.storage import jsonl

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
    for entry in (entry for part in corpus.parts(sets) for entry in corpus.entries(part)):
        if entry.command:
            missing.discard((entry.id, 0))
        elif (name := os.path.basename(entry.path or "")) in sought:
            status = file_status(os.path.join(corpus.folder, entry.path or ""))
            missing.discard((name, status.st_size if status else None))
        if 2 * len(missing) <= count:
            return
    raise UserError(
        f"{run.settings.corpus_dir} does not hold the audio that {work.root} was made from. A work directory has one "
        "corpus: give this one another --work-dir, or give --replace-corpus to let its results take the others' place."
    )
