"""What a work directory remembers of a corpus that it divides: the set of every utterance, also of those now gone."""

import zipfile
from pathlib import Path

import numpy as np

from khumbu.arrays import Array
from khumbu.corpora.corpus import SETS
from khumbu.corpora.listed import Listed
from khumbu.corpora.sets.copies import PRINT
from khumbu.corpora.sets.utterances import UTTERANCE
from khumbu.corpora.steps.reader import division_key
from khumbu.digests import rank
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.files import DIVISION_RECORD, LISTING
from khumbu.storage import jsonl
from khumbu.storage.atomic import replacing

FORMAT_VERSION = 2


def read_record(path: Path) -> tuple[Array, Array]:
    """The rows, and their fingerprints."""
    try:
        with np.load(path) as stored:
            if stored["format"] > FORMAT_VERSION:
                raise UserError(f"{path} was written by a newer khumbu. Update this one, or use another --work-dir.")
            rows = np.zeros(len(earlier := stored["rows"]), UTTERANCE)
            for name in earlier.dtype.names:  # format 1 has fewer
                rows[name] = earlier[name]
            return rows, stored["prints"]
    except FileNotFoundError:
        return np.zeros(0, UTTERANCE), np.zeros(0, PRINT)
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise UserError(
            f"{path}, which says what set each utterance is in, is damaged ({error}). "
            "Restore it, or delete it to divide the corpus afresh."
        ) from None


def write_record(path: Path, rows: Array, prints: Array) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, format=FORMAT_VERSION, rows=rows, prints=prints)


def record_listed_sets(job: Job) -> None:
    """Of a corpus that was listed set by set until now, because it named them or version 0.1.0 divided it."""
    stamps = {name: job.stamps.find(job.task.stage, f"{job.work.prefix}_{name}/listing") for name in SETS}
    if not (train := stamps["train"]):
        return
    if (path := DIVISION_RECORD(job.work, key=division_key(train.settings))).exists():
        return
    listed = (
        (rank(segment.id), 0, 0, 0, 0, False, min(number, job.param("held_out_sets", int)), 0)
        for number, (name, stamp) in enumerate(stamps.items())
        if stamp and stamp.settings == train.settings and LISTING(job.work, name).is_file()
        for entry in jsonl.read(LISTING(job.work, name), Listed)
        for segment in (entry.segments if entry.size or entry.command else ())
    )
    write_record(path, rows := np.fromiter(listed, UTTERANCE), np.zeros(len(rows), PRINT))
