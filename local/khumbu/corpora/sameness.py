"""Whether a folder holds the corpus that a work directory was made from, moved or copied, and not another."""

import itertools
import os

from khumbu.corpora.files import file_status
from khumbu.corpora.listing import ListedAudio
from khumbu.corpora.registry import corpus_of
from khumbu.engine.stage import Run
from khumbu.errors import UserError
from khumbu.storage import jsonl

_FILES_A_SET = 500


def require_same_corpus(run: Run) -> None:
    """It is the same if it has at least half of a sample of the files, by name and size."""
    work, corpus = run.work, corpus_of(run)
    names = ["*"] if corpus.may_hold_copies or corpus.division() else run.sets  # a user's corpus may have any sets
    listings = (path for name in names for path in sorted(work.root.glob(work.relative(work.listing(name)))))
    items = (item for path in listings for item in itertools.islice(jsonl.read(path, ListedAudio), _FILES_A_SET))
    missing = {
        (item.id, 0) if item.command else (os.path.basename(item.path or ""), item.size) for item in items if item.size
    }
    if not (count := len(missing)):
        return
    corpus.check_on_disk(run.sets)
    sought = {name for name, _ in missing}
    for entry in (entry for part in corpus.parts(run.sets) for entry in corpus.entries(part)):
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
